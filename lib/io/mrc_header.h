/* The 1024 bytes that start an MRC file (Cheng et al. 2015, "MRC2014"), and names of images. */
#ifndef FIRN_IO_MRC_HEADER_H
#define FIRN_IO_MRC_HEADER_H

#include "base/error.h"
#include "io/mrc_origin.h"
#include "io/pixels.h"

enum { FIRN_MRC_HEADER_BYTES = 1024 };

/* Along an edge, in pixels: of a particle or a map, and of a micrograph or any other image. */
enum { FIRN_LARGEST_BOX = 4096, FIRN_LARGEST_MICROGRAPH = 32000 };

/* What a file to be written holds. */
typedef struct {
    int nx, ny, nz;
    double pixel_angstrom;
    bool is_stack; /* nz images, such as one micrograph, and not a map */
    bool float16;  /* mode 12; a value beyond +-65504 is a FIRN_NUMERIC_ERROR */
    firn_map_origin origin;
    firn_voxel_shape voxel;
} firn_mrc_layout;

static inline firn_map_frame firn_layout_frame(const firn_mrc_layout *layout)
{
    return (firn_map_frame){
        {layout->nx, layout->ny, layout->nz}, layout->pixel_angstrom, layout->origin};
}

typedef struct {
    int columns, rows, sections;
    int axes[3];              /* which of x, y, z (0, 1, 2) columns, rows and sections run along */
    double pixel_angstrom[3]; /* along x, y, z; 0 if unset */
    firn_map_origin origin;
    firn_voxel_shape voxel;
    firn_pixel_format format;
    int64_t data_offset, section_bytes;
} firn_mrc_header;

/* Errors here do not name the file. byte_count is how much of the header could be read, and
 * largest_px is FIRN_LARGEST_BOX or FIRN_LARGEST_MICROGRAPH. */
FIRN_NODISCARD firn_status firn_mrc_header_parse(const void *bytes, int64_t byte_count,
                                                 int largest_px, firn_mrc_header *out,
                                                 firn_error *err);

/* No header that can be read starts as gzip data do. */
static inline bool firn_looks_gzipped(const unsigned char *bytes, size_t byte_count)
{
    return byte_count >= 2 && bytes[0] == 0x1f && bytes[1] == 0x8b;
}

/* Fails if a file of this size ends before the last section. */
FIRN_NODISCARD firn_status firn_mrc_header_check_size(const firn_mrc_header *header,
                                                      int64_t file_bytes, firn_error *err);

void firn_mrc_header_encode(const firn_mrc_layout *layout, const firn_pixel_statistics *statistics,
                            unsigned char bytes[FIRN_MRC_HEADER_BYTES]);

/* The parts of "000012@folder/name.mrc:mrcs", of which only the path is needed. */
typedef struct {
    bool numbered;
    int64_t number;   /* as written, from 1; stops growing above INT32_MAX */
    const char *path; /* points into the name */
    size_t path_length;
} firn_image_name;

firn_image_name firn_image_name_parse(const char *name);

#endif
