/* The images or maps that a name stands for: a map, an image, a stack, "3@stack", or the rows of a
 * STAR file. As in RELION, an MRC file is a stack if its name ends in ".mrcs" or ":mrcs". */
#ifndef FIRN_TOOLS_IMAGES_LISTING_H
#define FIRN_TOOLS_IMAGES_LISTING_H

#include "io/image_file.h"
#include "io/particles/key_set.h"
#include "star/star.h"
#include "tools/images/density.h"

enum { FIRN_WHOLE_FILE = -1 };

typedef struct {
    int32_t file;
    int32_t section; /* from 0, or FIRN_WHOLE_FILE */
} firn_listed_image;

typedef struct {
    char *path; /* as it can be opened */
    firn_mrc_layout layout;
} firn_listed_file;

typedef struct {
    const char *name;
    int64_t count;
    firn_listed_image *images;
    firn_key_set file_names;
    firn_listed_file *files;

    /* For a STAR file. Image i is row i of the table, in the column of the label. */
    firn_star *document;
    firn_table *table, *optics; /* optics may be NULL */
    const char *label, *pixel_label;
    int64_t *optics_rows; /* of each image; NULL without optics */

    firn_image_file *open_file;
    int32_t open_number;
    firn_text description;
} firn_listing;

/* Checks every file's header and every image's number. Borrows the name. The caller releases
 * *listing, also after a failure. */
FIRN_NODISCARD firn_status firn_listing_open(const char *name, firn_listing *listing,
                                             firn_error *err);

void firn_listing_release(firn_listing *listing); /* accepts {0} */

/* That of the optics table, or else of the header; 0 if unknown. */
double firn_listing_pixel_angstrom(const firn_listing *listing, int64_t image);

/* Values may not be finite. */
FIRN_NODISCARD firn_status firn_listing_read(firn_listing *listing, int64_t image,
                                             firn_density *density, firn_error *err);

/* An image's name, valid until the next call. */
const char *firn_listing_describe(firn_listing *listing, int64_t image);

#endif
