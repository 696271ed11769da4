/* Which images of a listing go into which file, and the STAR file that lists the results. */
#ifndef FIRN_TOOLS_IMAGES_ROUTING_H
#define FIRN_TOOLS_IMAGES_ROUTING_H

#include "base/buffer.h"
#include "tools/images/listing.h"
#include "tools/images/settings.h"

/* Result r is made of the images from order[r] on, images_per_result of them. The results fill
 * the files one after the other. */
typedef struct {
    int64_t result_count, images_per_result;
    int64_t *order;
    /* The results as they are made: file by file, and for an MRC stack as the images lie in their
     * own files, unless reports are printed. */
    int64_t *sequence;

    int32_t file_count; /* 0 without an output */
    char **paths;
    int64_t *file_sizes; /* in results */

    char *star_path;    /* NULL if no STAR file is written */
    firn_table *optics; /* for that file; may be NULL */
    bool *described;    /* by row of optics */
    firn_pool pool;
} firn_routing;

/* Whether the job prints something about each image. */
bool firn_handler_reports(const firn_handler_settings *settings);

/* Fails if an output would replace an input. The caller releases *routing, also after a failure. */
FIRN_NODISCARD firn_status firn_routing_make(const firn_handler_settings *settings,
                                             const firn_listing *listing, firn_routing *routing,
                                             firn_error *err);

void firn_routing_release(firn_routing *routing); /* accepts {0} */

/* Notes the box and the pixel size of an image's result, for the optics table. */
FIRN_NODISCARD firn_status firn_routing_record(firn_routing *routing, const firn_listing *listing,
                                               int64_t image, const firn_density *result,
                                               firn_error *err);

/* Writes the listing's STAR file with the new names, if there is one to write. Changes its table.
 */
FIRN_NODISCARD firn_status firn_routing_write_star(const firn_routing *routing,
                                                   firn_listing *listing, firn_error *err);

#endif
