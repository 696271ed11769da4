/* The reading part of file.h. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

enum { READ_BUFFER_BYTES = 1 << 15, LARGEST_READ_BYTES = 1 << 30, GZIP_ONLY = 16 };

/* zlib's own gzread cannot go on after a failed read: it drops what had arrived. */
struct firn_reader {
    char *path;
    int descriptor;
    int64_t offset; /* negative in a pipe */
    enum { UNREAD, PLAIN, UNPACKING, ENDED } state;
    z_stream stream; /* its input is the unused part of the buffer, also for a plain file */
    unsigned char buffer[READ_BUFFER_BYTES];
};

int64_t firn_read_at(int descriptor, int64_t offset, void *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        char *rest = (char *)bytes + done;
        ssize_t count = offset < 0 ? read(descriptor, rest, size - done)
                                   : pread(descriptor, rest, size - done, offset + (off_t)done);
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return -1;
        done += count > 0 ? (size_t)count : 0;
    }
    return (int64_t)done;
}

bool firn_read_may_recover(int failure_count)
{
    enum { ATTEMPTS = 4 };
    if (failure_count >= ATTEMPTS)
        return false;
    firn_sleep(0.15 * failure_count);
    return true;
}

int64_t firn_read_patiently(int descriptor, int64_t offset, void *bytes, size_t size)
{
    int64_t count = firn_read_at(descriptor, offset, bytes, size);
    for (int failures = 1;
         count < 0 && offset >= 0 && errno != EISDIR && firn_read_may_recover(failures); failures++)
        count = firn_read_at(descriptor, offset, bytes, size);
    return count;
}

firn_status firn_reader_open(const char *path, firn_reader **out, firn_error *err)
{
    *out = NULL;
    firn_reader *reader = NULL;
    FIRN_TRY(FIRN_ALLOCATE(reader, 1, err));
    reader->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    firn_status status =
        reader->descriptor < 0
            ? firn_fail(err, FIRN_IO_ERROR, "cannot open '%s': %s", path, strerror(errno))
            : firn_format(&reader->path, err, "%s", path);
    if (status != FIRN_OK) {
        firn_reader_close(reader);
        return status;
    }
    reader->offset = lseek(reader->descriptor, 0, SEEK_CUR);
    reader->stream.next_in = reader->buffer;
    *out = reader;
    return FIRN_OK;
}

/* Adds to *received. */
static firn_status fetch(firn_reader *reader, void *bytes, size_t size, size_t *received,
                         firn_error *err)
{
    int64_t count = firn_read_patiently(reader->descriptor, reader->offset, bytes, size);
    if (count < 0)
        return firn_fail(err, FIRN_IO_ERROR, "cannot read '%s': %s", reader->path, strerror(errno));
    if (reader->offset >= 0)
        reader->offset += count;
    *received += (size_t)count;
    return FIRN_OK;
}

/* The buffer then holds so many bytes, unless the file ends first. */
static firn_status top_up(firn_reader *reader, size_t least, firn_error *err)
{
    z_stream *stream = &reader->stream;
    size_t held = stream->avail_in;
    if (held >= least)
        return FIRN_OK;
    stream->next_in = memmove(reader->buffer, stream->next_in, held);
    FIRN_TRY(fetch(reader, reader->buffer + held, READ_BUFFER_BYTES - held, &held, err));
    stream->avail_in = (unsigned)held;
    return FIRN_OK;
}

static firn_status fail_to_unpack(const firn_reader *reader, int code, firn_error *err)
{
    if (code == Z_MEM_ERROR)
        return firn_fail(err, FIRN_NO_MEMORY, "cannot read '%s': out of memory", reader->path);
    return firn_fail(err, FIRN_BAD_INPUT, "cannot read '%s': its gzip data are %s; copy it afresh",
                     reader->path, code == Z_BUF_ERROR ? "cut short" : "damaged");
}

/* At the start of the file and after each gzip member. Zeros may pad the last member, as on tapes;
 * anything else there is a member that has lost its start. */
static firn_status look_for_member(firn_reader *reader, firn_error *err)
{
    z_stream *stream = &reader->stream;
    bool is_first = reader->state == UNREAD;
    FIRN_TRY(top_up(reader, 2, err));
    while (!is_first && stream->avail_in > 0 && stream->next_in[0] == 0) {
        stream->next_in++;
        stream->avail_in--;
        FIRN_TRY(top_up(reader, 2, err));
    }
    bool found = stream->avail_in >= 2 && memcmp(stream->next_in, "\x1f\x8b", 2) == 0;
    if (!found && (is_first || stream->avail_in == 0)) {
        reader->state = is_first ? PLAIN : ENDED;
        return FIRN_OK;
    }
    reader->state = UNPACKING;
    int code = is_first ? inflateInit2(stream, MAX_WBITS + GZIP_ONLY) : inflateReset(stream);
    return code == Z_OK ? FIRN_OK : fail_to_unpack(reader, code, err);
}

static firn_status unpack(firn_reader *reader, unsigned char *bytes, size_t size, size_t *received,
                          firn_error *err)
{
    z_stream *stream = &reader->stream;
    while (*received < size && reader->state == UNPACKING) {
        FIRN_TRY(top_up(reader, 1, err));
        size_t wanted = size - *received;
        stream->next_out = bytes + *received;
        stream->avail_out = wanted < LARGEST_READ_BYTES ? (unsigned)wanted : LARGEST_READ_BYTES;
        int code = inflate(stream, Z_NO_FLUSH);
        *received = (size_t)(stream->next_out - bytes);
        if (code == Z_STREAM_END)
            FIRN_TRY(look_for_member(reader, err));
        else if (code != Z_OK)
            return fail_to_unpack(reader, code, err);
    }
    return FIRN_OK;
}

/* Large pieces go past the buffer. */
static firn_status copy(firn_reader *reader, unsigned char *bytes, size_t size, size_t *received,
                        firn_error *err)
{
    z_stream *stream = &reader->stream;
    if (size < READ_BUFFER_BYTES)
        FIRN_TRY(top_up(reader, size, err));
    *received = size < stream->avail_in ? size : stream->avail_in;
    memcpy(bytes, stream->next_in, *received);
    stream->next_in += *received;
    stream->avail_in -= (unsigned)*received;
    return fetch(reader, bytes + *received, size - *received, received, err);
}

firn_status firn_reader_read(firn_reader *reader, void *bytes, size_t size, size_t *received,
                             firn_error *err)
{
    *received = 0;
    if (size == 0)
        return FIRN_OK;
    if (reader->state == UNREAD)
        FIRN_TRY(look_for_member(reader, err));
    return (reader->state == PLAIN ? copy : unpack)(reader, bytes, size, received, err);
}

int64_t firn_reader_plain_bytes(const firn_reader *reader)
{
    struct stat info;
    bool is_plain = reader->state == PLAIN && fstat(reader->descriptor, &info) == 0;
    return is_plain && S_ISREG(info.st_mode) ? info.st_size : -1;
}

void firn_reader_close(firn_reader *reader)
{
    if (!reader)
        return;
    if (reader->state == UNPACKING || reader->state == ENDED)
        inflateEnd(&reader->stream);
    if (reader->descriptor >= 0)
        close(reader->descriptor);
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

/* Zeros only multiply the register, which is the checksum's complement. */
void firn_digest_add_zeros(firn_digest *digest, size_t size)
{
    digest->checksum = ~(uint32_t)crc32_combine((uint32_t)~digest->checksum, 0, (z_off_t)size);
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
