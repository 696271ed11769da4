#include "io/image_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "io/tiff.h"

struct firn_image_file {
    char *path;
    int descriptor;
    firn_mrc_layout layout;
    firn_tiff *tiff; /* or the rest, for an MRC file */
    firn_mrc_header header;
    bool is_read_whole;
    firn_mrc whole;
};

static firn_status fail_to_read(const firn_image_file *file, firn_error *err)
{
    return firn_fail(err, FIRN_IO_ERROR, "cannot read '%s': %s", file->path, strerror(errno));
}

static void describe_mrc(firn_image_file *file)
{
    const firn_mrc_header *header = &file->header;
    const int stored[3] = {header->columns, header->rows, header->sections};
    firn_mrc_layout *layout = &file->layout;
    int size[3] = {0};
    for (int i = 0; i < 3; i++)
        size[header->axes[i]] = stored[i];
    layout->origin = header->origin;
    layout->voxel = header->voxel;
    layout->nx = size[0];
    layout->ny = size[1];
    layout->nz = size[2];
    layout->pixel_angstrom = header->pixel_angstrom[0];
    layout->is_stack = size[2] == 1 || firn_ends_with(file->path, ".mrcs") ||
                       firn_ends_with(file->path, ".mrcs.gz");
}

static firn_status inspect(firn_image_file *file, firn_error *err)
{
    file->descriptor =
        open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not hang */
    struct stat info;
    if (file->descriptor < 0 || fstat(file->descriptor, &info) != 0)
        return fail_to_read(file, err);
    if (!S_ISREG(info.st_mode))
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' is not a regular file", file->path);
    unsigned char start[4] = {0};
    if (firn_read_patiently(file->descriptor, 0, start, sizeof start) < 0)
        return fail_to_read(file, err);
    if (firn_looks_like_tiff(start))
        return firn_tiff_open(file->path, file->descriptor, info.st_size, &file->layout,
                              &file->tiff, err);

    FIRN_TRY(firn_mrc_read_large(file->path, &file->header, NULL, err));
    file->is_read_whole = firn_looks_gzipped(start, sizeof start) || file->header.axes[0] != 0 ||
                          file->header.axes[1] != 1;
    describe_mrc(file);
    return FIRN_OK;
}

firn_status firn_image_file_open(const char *path, firn_mrc_layout *layout, firn_image_file **out,
                                 firn_error *err)
{
    *out = NULL;
    firn_image_file *file = NULL;
    FIRN_TRY(FIRN_ALLOCATE(file, 1, err));
    file->descriptor = -1;
    firn_status status = firn_format(&file->path, err, "%s", path);
    if (status == FIRN_OK)
        status = inspect(file, err);
    *layout = file->layout;
    if (status == FIRN_OK)
        *out = file;
    else
        firn_image_file_close(file);
    return status;
}

static firn_status read_plain(firn_image_file *file, int first, size_t value_count, float *values,
                              firn_error *err)
{
    const firn_mrc_header *header = &file->header;
    void *stored = firn_pixels_landing(header->format, value_count, values);
    size_t bytes = firn_pixels_bytes(header->format, value_count);
    int64_t offset = header->data_offset + first * header->section_bytes;
    int64_t received = firn_read_patiently(file->descriptor, offset, stored, bytes);
    if (received < 0)
        return fail_to_read(file, err);
    if ((size_t)received < bytes)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' was truncated while it was read", file->path);
    firn_pixels_decode(header->format, stored, value_count, values);
    return FIRN_OK;
}

firn_status firn_image_file_read(firn_image_file *file, int first, int count, float *values,
                                 firn_error *err)
{
    size_t section = (size_t)file->layout.nx * (size_t)file->layout.ny;
    if (file->tiff) {
        for (int i = 0; i < count; i++)
            FIRN_TRY(firn_tiff_read(file->tiff, first + i, values + (size_t)i * section, err));
        return FIRN_OK;
    }
    if (!file->is_read_whole)
        return read_plain(file, first, section * (size_t)count, values, err);
    const firn_mrc *whole = &file->whole;
    if (!whole->values)
        FIRN_TRY(firn_mrc_read_large(file->path, &file->header, &file->whole, err));
    if (whole->nx != file->layout.nx || whole->ny != file->layout.ny ||
        whole->nz != file->layout.nz)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' was replaced while it was read", file->path);
    memcpy(values, whole->values + (size_t)first * section,
           section * (size_t)count * sizeof *values);
    return FIRN_OK;
}

void firn_image_file_close(firn_image_file *file)
{
    if (!file)
        return;
    firn_tiff_close(file->tiff);
    if (file->descriptor >= 0)
        close(file->descriptor);
    firn_mrc_free(&file->whole);
    free(file->path);
    free(file);
}
