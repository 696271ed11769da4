/* The reading half of file.h, and folders. */
#include "base/file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/text.h"

enum { READ_BUFFER_BYTES = 1 << 15, LARGEST_READ_BYTES = 1 << 30 };

struct firn_reader {
    gzFile file; /* zlib passes other content through unchanged */
    char *path;
};

firn_status firn_reader_open(const char *path, firn_reader **out, firn_error *err)
{
    *out = NULL;
    firn_reader *reader = NULL;
    FIRN_TRY(FIRN_ALLOCATE(reader, 1, err));
    firn_status status = firn_format(&reader->path, err, "%s", path);
    if (status == FIRN_OK && !(reader->file = gzopen(path, "rbe")))
        status = firn_fail(err, FIRN_IO_ERROR, "cannot open '%s': %s", path, strerror(errno));
    if (status != FIRN_OK) {
        firn_reader_close(reader);
        return status;
    }
    gzbuffer(reader->file, READ_BUFFER_BYTES);
    *out = reader;
    return FIRN_OK;
}

static firn_status check_reader(const firn_reader *reader, firn_error *err)
{
    int cause = errno, code = Z_OK;
    gzerror(reader->file, &code);
    if (code == Z_OK)
        return FIRN_OK;
    if (code == Z_ERRNO)
        return firn_fail(err, FIRN_IO_ERROR, "cannot read '%s': %s", reader->path, strerror(cause));
    if (code == Z_MEM_ERROR)
        return firn_fail(err, FIRN_NO_MEMORY, "cannot read '%s': out of memory", reader->path);
    return firn_fail(err, FIRN_BAD_INPUT, "cannot read '%s': its gzip data are %s; copy it afresh",
                     reader->path, code == Z_BUF_ERROR ? "cut short" : "damaged");
}

firn_status firn_reader_read(firn_reader *reader, void *bytes, size_t size, size_t *received,
                             firn_error *err)
{
    *received = 0;
    while (*received < size) {
        /* zlib overlooks a cut in gzip data that comes just as a buffer fills, unless it is made
         * to forget the end of the file and meet it again. */
        gzclearerr(reader->file);
        size_t wanted = size - *received;
        int count = gzread(reader->file, (char *)bytes + *received,
                           wanted < LARGEST_READ_BYTES ? (unsigned)wanted : LARGEST_READ_BYTES);
        FIRN_TRY(check_reader(reader, err));
        if (count <= 0)
            break;
        *received += (size_t)count;
    }
    return FIRN_OK;
}

void firn_reader_close(firn_reader *reader)
{
    if (!reader)
        return;
    if (reader->file)
        gzclose(reader->file);
    free(reader->path);
    free(reader);
}

firn_status firn_file_read(const char *path, char **bytes, size_t *size, firn_error *err)
{
    *bytes = NULL;
    *size = 0;
    firn_reader *reader = NULL;
    FIRN_TRY(firn_reader_open(path, &reader, err));

    char *content = NULL;
    size_t length = 0;
    firn_status status = FIRN_OK;
    for (size_t capacity = READ_BUFFER_BYTES; status == FIRN_OK; capacity *= 2) {
        size_t received = 0;
        status = FIRN_RESIZE(content, (int64_t)capacity, err);
        if (status == FIRN_OK)
            status = firn_reader_read(reader, content + length, capacity - length, &received, err);
        length += received;
        if (length < capacity)
            break;
    }
    firn_reader_close(reader);
    if (status != FIRN_OK) {
        free(content);
        return status;
    }
    content[length] = '\0';
    *bytes = content;
    *size = length;
    return FIRN_OK;
}

void firn_digest_add(firn_digest *digest, const void *bytes, size_t size)
{
    digest->checksum = (uint32_t)crc32_z(digest->checksum, bytes, size);
    digest->bytes += (int64_t)size;
}

firn_status firn_file_digest(const char *path, firn_digest *digest, firn_error *err)
{
    enum { PIECE_BYTES = 1 << 20 };
    *digest = (firn_digest){0};
    char *piece = NULL;
    FIRN_TRY(FIRN_ALLOCATE(piece, PIECE_BYTES, err));
    firn_reader *reader = NULL;
    firn_status status = firn_reader_open(path, &reader, err);
    for (size_t size = PIECE_BYTES; status == FIRN_OK && size == PIECE_BYTES;) {
        status = firn_reader_read(reader, piece, PIECE_BYTES, &size, err);
        if (status == FIRN_OK)
            firn_digest_add(digest, piece, size);
    }
    firn_reader_close(reader);
    free(piece);
    return status;
}

bool firn_file_is_same(const char *path, const char *other_path)
{
    struct stat one, other;
    return stat(path, &one) == 0 && stat(other_path, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

bool firn_file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static firn_status create_one_folder(const char *path, firn_error *err)
{
    if (mkdir(path, 0777) == 0)
        return FIRN_OK;
    int cause = errno;
    struct stat info;
    if (stat(path, &info) == 0 && S_ISDIR(info.st_mode))
        return FIRN_OK;
    return firn_fail(err, FIRN_IO_ERROR, "cannot create the folder '%s': %s", path,
                     cause == EEXIST ? "a file of that name is in the way" : strerror(cause));
}

/* Creates the folder that the first length bytes of a path name. */
static firn_status create_folders(const char *path, size_t length, firn_error *err)
{
    char *partial = NULL;
    FIRN_TRY(FIRN_ALLOCATE(partial, (int64_t)length + 1, err));
    firn_status status = FIRN_OK;
    for (size_t i = 0; i < length && status == FIRN_OK; i++) {
        partial[i] = path[i];
        if (path[i] != '/' && (i + 1 == length || path[i + 1] == '/'))
            status = create_one_folder(partial, err);
    }
    free(partial);
    return status;
}

firn_status firn_folder_create(const char *path, firn_error *err)
{
    return create_folders(path, strlen(path), err);
}

firn_status firn_folder_prepare_for(const char *prefix, firn_error *err)
{
    size_t length = firn_path_folder_length(prefix);
    FIRN_TRY(create_folders(prefix, length, err));

    /* Permission bits say nothing of read-only mounts and quotas, so try it. */
    char *path = NULL;
    firn_writer *trial = NULL;
    FIRN_TRY(firn_format(&path, err, "%s_*", prefix));
    firn_status status = firn_writer_open(path, &trial, err);
    firn_writer_discard(trial);
    free(path);
    return status;
}

size_t firn_path_folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}
