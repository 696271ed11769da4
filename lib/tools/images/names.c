#include "tools/images/names.h"

#include <string.h>

size_t firn_length_without_extension(const char *path)
{
    size_t start = firn_path_folder_length(path);
    size_t length = strlen(path) - (firn_ends_with(path, ".gz") ? strlen(".gz") : 0);
    const char *dot = memrchr(path + start, '.', length - start);
    return dot ? (size_t)(dot - path) : length;
}

firn_table *firn_block_with_label(const firn_star *star, const char *label)
{
    for (int b = 0; b < firn_star_block_count(star); b++)
        if (firn_table_has(firn_star_block(star, b), label))
            return firn_star_block(star, b);
    return NULL;
}
