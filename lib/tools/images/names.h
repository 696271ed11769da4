/* Finding and taking apart the names of image files. */
#ifndef FIRN_TOOLS_IMAGES_NAMES_H
#define FIRN_TOOLS_IMAGES_NAMES_H

#include "star/star.h"

/* The length of a path without its extension; ".mrc.gz" counts as one. */
size_t firn_length_without_extension(const char *path);

/* The first block that has a label, or NULL. */
firn_table *firn_block_with_label(const firn_star *star, const char *label);

#endif
