/* The names of files, and of the images that STAR files list. */
#ifndef FIRN_TOOLS_COMMON_NAMES_H
#define FIRN_TOOLS_COMMON_NAMES_H

#include "base/buffer.h"
#include "star/star.h"

/* The length of a path without its extension; ".mrc.gz" counts as one. */
size_t firn_length_without_extension(const char *path);

/* The first block that has a label, or NULL. */
firn_table *firn_block_with_label(const firn_star *star, const char *label);

/* Whether a particle file has the images' pixel size, in either layout. */
bool firn_gives_pixel_size(const firn_star *document);

/* Makes a row's cell name an image of a stack, counted from 0. Reports through firn_table_check. */
void firn_name_image(firn_table *table, const char *label, int64_t row, int64_t index,
                     const char *path);

/* As firn_format, but the text lies in a pool. */
FIRN_NODISCARD FIRN_PRINTF(4, 5) firn_status
    firn_pool_format(firn_pool *pool, char **out, firn_error *err, const char *format, ...);

#endif
