#include "io/stack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

firn_status firn_locate_file(const char *name, const char *star_path, char **path,
                             bool *beside_star, firn_error *err)
{
    *path = NULL;
    *beside_star = false;
    if (access(name, F_OK) == 0)
        return firn_format(path, err, "%s", name);
    int cause = errno, folder_length = (int)firn_path_folder_length(star_path);
    if (cause != ENOENT && cause != ENOTDIR)
        return firn_fail(err, FIRN_BAD_INPUT, "cannot reach '%s': %s", name, strerror(cause));
    if (name[0] == '/' || folder_length == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' does not exist", name);

    FIRN_TRY(firn_format(path, err, "%.*s%s", folder_length, star_path, name));
    *beside_star = firn_file_exists(*path);
    if (*beside_star)
        return FIRN_OK;
    firn_error_set(err, "'%s' does not exist, nor does '%s'", name, *path);
    free(*path);
    *path = NULL;
    return FIRN_BAD_INPUT;
}

static firn_status read_header(int descriptor, firn_mrc_header *header, firn_error *err)
{
    unsigned char bytes[FIRN_MRC_HEADER_BYTES];
    struct stat info;
    int64_t length = firn_read_patiently(descriptor, 0, bytes, sizeof bytes);
    if (length < 0 || fstat(descriptor, &info) != 0)
        return firn_fail(err, FIRN_IO_ERROR, "cannot read it: %s", strerror(errno));
    if (firn_looks_gzipped(bytes, (size_t)length))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the stack is gzipped, so its images cannot be read singly; unpack it");
    FIRN_TRY(firn_mrc_header_parse(bytes, length, FIRN_LARGEST_BOX, header, err));
    if (header->axes[0] != 0 || header->axes[1] != 1)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "its axes are in the order %d, %d, %d, but a stack needs 1, 2, 3; correct "
                         "the header or write it again",
                         header->axes[0] + 1, header->axes[1] + 1, header->axes[2] + 1);
    if (header->columns != header->rows)
        return firn_fail(err, FIRN_BAD_INPUT, "its images are %d x %d pixels, which is not square",
                         header->columns, header->rows);
    return firn_mrc_header_check_size(header, info.st_size, err);
}

firn_status firn_stack_inspect(const char *name, const char *star_path, firn_stack *out,
                               firn_error *err)
{
    *out = (firn_stack){0};
    FIRN_TRY(firn_locate_file(name, star_path, &out->path, &out->beside_star, err));
    int descriptor = open(out->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not hang */
    firn_status status = descriptor < 0
                             ? firn_fail(err, FIRN_IO_ERROR, "cannot open it: %s", strerror(errno))
                             : read_header(descriptor, &out->header, err);
    if (descriptor >= 0)
        close(descriptor);
    if (status != FIRN_OK) {
        firn_error_context(err, "'%s'", out->path);
        free(out->path);
        out->path = NULL;
    }
    return status;
}
