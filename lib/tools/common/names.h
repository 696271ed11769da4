/* The names of files, and of the images that STAR files list. */
#ifndef FIRN_TOOLS_COMMON_NAMES_H
#define FIRN_TOOLS_COMMON_NAMES_H

#include "base/buffer.h"
#include "io/particles/key_set.h"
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

/* Numbers files by their real paths, so that checking many takes linear time. */
FIRN_NODISCARD firn_status firn_number_file(firn_key_set *files, const char *path, int32_t *number,
                                            firn_error *err);

/* Adds an output to such a set, and fails if it is there already. */
FIRN_NODISCARD firn_status firn_claim_output_file(firn_key_set *files, const char *path,
                                                  firn_error *err);

/* Removes an earlier result. Accepts a file that is not there. */
FIRN_NODISCARD firn_status firn_remove_output(const char *path, firn_error *err);

/* As firn_format, but the text lies in a pool. */
FIRN_NODISCARD FIRN_PRINTF(4, 5) firn_status
    firn_pool_format(firn_pool *pool, char **out, firn_error *err, const char *format, ...);

#endif
