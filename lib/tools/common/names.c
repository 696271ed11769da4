#include "tools/common/names.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

bool firn_gives_pixel_size(const firn_star *document)
{
    return firn_block_with_label(document, "rlnImagePixelSize") ||
           (firn_block_with_label(document, "rlnDetectorPixelSize") &&
            firn_block_with_label(document, "rlnMagnification"));
}

void firn_name_image(firn_table *table, const char *label, int64_t row, int64_t index,
                     const char *path)
{
    char name[PATH_MAX + 32]; /* a stack with a longer path cannot be written */
    (void)snprintf(name, sizeof name, "%06" PRId64 "@%s", index + 1, path);
    firn_table_set_text(table, label, row, name);
}

firn_status firn_number_file(firn_key_set *files, const char *path, int32_t *number,
                             firn_error *err)
{
    char *real = realpath(path, NULL);
    const char *key = real ? real : path;
    firn_status status = firn_key_set_add(files, key, strlen(key), number, err);
    free(real);
    return status;
}

firn_status firn_claim_output_file(firn_key_set *files, const char *path, firn_error *err)
{
    int32_t known = files->count, number = 0;
    FIRN_TRY(firn_number_file(files, path, &number, err));
    if (number < known)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the output '%s' would replace an input or another output; give another "
                         "--o",
                         path);
    return FIRN_OK;
}

firn_status firn_pool_format(firn_pool *pool, char **out, firn_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    FIRN_TRY(FIRN_TAKE(pool, *out, size, err));
    va_start(arguments, format);
    (void)vsnprintf(*out, (size_t)size, format, arguments);
    va_end(arguments);
    return FIRN_OK;
}

firn_status firn_remove_output(const char *path, firn_error *err)
{
    if (unlink(path) == 0 || errno == ENOENT)
        return FIRN_OK;
    return firn_fail(err, FIRN_IO_ERROR, "cannot replace '%s': %s", path, strerror(errno));
}
