/* The writing half of file.h. */
#include "base/file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"

enum {
    BUFFER_BYTES = 1 << 16,
    WRITEBACK_BYTES = 8 << 20,
    NAME_ATTEMPTS = 1000,
};

struct firn_writer {
    char *path, *temporary_path;
    LIST_ENTRY(firn_writer) others; /* in open_writers while there is a temporary path */
    int descriptor;
    bool flushes;
    firn_digest *digest;  /* may be NULL */
    int failure;          /* the first errno, or 0 */
    int64_t size;         /* handed to the system */
    int64_t written_back; /* of which the disk has been told */
    size_t buffered;
    char buffer[BUFFER_BYTES];
};

static LIST_HEAD(, firn_writer) open_writers;
static pthread_mutex_t open_writers_lock = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local bool thread_flushes = true;
static _Thread_local firn_digest *thread_digest;

void firn_writer_set_digest(firn_digest *digest)
{
    thread_digest = digest;
}

void firn_writer_set_flushing(bool flush)
{
    thread_flushes = flush;
}

static firn_status fail_to_write(const char *path, int cause, firn_error *err)
{
    return firn_fail(err, FIRN_IO_ERROR, "cannot write '%s': %s", path, strerror(cause));
}

static void adopt_temporary(firn_writer *writer, char *name)
{
    writer->temporary_path = name;
    pthread_mutex_lock(&open_writers_lock);
    LIST_INSERT_HEAD(&open_writers, writer, others);
    pthread_mutex_unlock(&open_writers_lock);
}

static void forget_temporary(firn_writer *writer)
{
    pthread_mutex_lock(&open_writers_lock);
    LIST_REMOVE(writer, others);
    pthread_mutex_unlock(&open_writers_lock);
    free(writer->temporary_path);
    writer->temporary_path = NULL;
}

/* The lock is kept, so that other threads get no further. */
void firn_writer_abandon_all(void)
{
    pthread_mutex_lock(&open_writers_lock);
    for (firn_writer *w = LIST_FIRST(&open_writers); w; w = LIST_NEXT(w, others))
        unlink(w->temporary_path);
}

/* Processes on several hosts may share a folder and a process number, hence O_EXCL. */
static firn_status create_temporary(firn_writer *writer, firn_error *err)
{
    static atomic_uint serial;
    const char *path = writer->path;
    size_t folder_length = firn_path_folder_length(path);
    int cause = EEXIST;
    for (int attempt = 0; attempt < NAME_ATTEMPTS && cause == EEXIST; attempt++) {
        char *name = NULL;
        FIRN_TRY(firn_format(&name, err, "%.*s.%.200s.%d-%u.tmp", (int)folder_length, path,
                             path + folder_length, (int)getpid(), serial++));
        writer->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (writer->descriptor >= 0) {
            adopt_temporary(writer, name);
            return FIRN_OK;
        }
        cause = errno;
        free(name);
    }
    return fail_to_write(path, cause, err);
}

firn_status firn_writer_open(const char *path, firn_writer **out, firn_error *err)
{
    *out = NULL;
    /* The final rename would replace a device or a pipe instead of writing to it. */
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return firn_fail(err, FIRN_IO_ERROR,
                         "cannot write '%s': it exists and is not a regular file", path);
    signal(SIGXFSZ, SIG_IGN);

    firn_writer *writer = NULL;
    FIRN_TRY(FIRN_ALLOCATE(writer, 1, err));
    writer->descriptor = -1;
    writer->flushes = thread_flushes;
    writer->digest = thread_digest;
    if (writer->digest)
        *writer->digest = (firn_digest){0};
    firn_status status = firn_format(&writer->path, err, "%s", path);
    if (status == FIRN_OK)
        status = create_temporary(writer, err);
    if (status == FIRN_OK)
        *out = writer;
    else
        firn_writer_discard(writer);
    return status;
}

static void write_at(firn_writer *writer, int64_t offset, const char *bytes, size_t size)
{
    while (size > 0 && !writer->failure) {
        ssize_t written = pwrite(writer->descriptor, bytes, size, offset);
        if (written > 0) {
            bytes += written;
            offset += written;
            size -= (size_t)written;
        } else if (written == 0 || errno != EINTR) {
            writer->failure = written == 0 ? EIO : errno;
        }
    }
}

/* Starts the disk on each finished stretch, so that the commit has little left to wait for. That
 * is only a hint: fdatasync reports any failure. */
static void append(firn_writer *writer, const char *bytes, size_t size)
{
    while (size > 0 && !writer->failure) {
        size_t piece = size < WRITEBACK_BYTES ? size : WRITEBACK_BYTES;
        write_at(writer, writer->size, bytes, piece);
        if (writer->digest)
            firn_digest_add(writer->digest, bytes, piece);
        writer->size += (int64_t)piece;
        bytes += piece;
        size -= piece;
        int64_t pending = writer->size - writer->written_back;
        if (writer->flushes && pending >= WRITEBACK_BYTES) {
            sync_file_range(writer->descriptor, writer->written_back, pending,
                            SYNC_FILE_RANGE_WRITE);
            writer->written_back = writer->size;
        }
    }
}

static void flush_buffer(firn_writer *writer)
{
    append(writer, writer->buffer, writer->buffered);
    writer->buffered = 0;
}

void firn_writer_write(firn_writer *writer, const void *bytes, size_t size)
{
    if (size > BUFFER_BYTES - writer->buffered)
        flush_buffer(writer);
    if (size >= BUFFER_BYTES) {
        append(writer, bytes, size);
    } else if (size > 0) {
        memcpy(writer->buffer + writer->buffered, bytes, size);
        writer->buffered += size;
    }
}

void firn_writer_printf(firn_writer *writer, const char *format, ...)
{
    size_t room = BUFFER_BYTES - writer->buffered;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(writer->buffer + writer->buffered, room, format, arguments);
    va_end(arguments);
    if (length >= 0 && (size_t)length < room) {
        writer->buffered += (size_t)length;
        return;
    }

    firn_text text = {0};
    va_start(arguments, format);
    firn_text_vprintf(&text, format, arguments);
    va_end(arguments);
    if (text.failed && !writer->failure)
        writer->failure = ENOMEM;
    firn_writer_write(writer, firn_text_string(&text), text.length);
    firn_text_free(&text);
}

void firn_writer_skip(firn_writer *writer, size_t size)
{
    flush_buffer(writer);
    writer->size += (int64_t)size;
    if (writer->digest)
        firn_digest_add_zeros(writer->digest, size);
}

void firn_writer_patch(firn_writer *writer, int64_t offset, const void *bytes, size_t size)
{
    flush_buffer(writer);
    assert(!writer->digest);
    assert(writer->failure || (offset >= 0 && offset + (int64_t)size <= writer->size));
    write_at(writer, offset, bytes, size);
}

firn_status firn_writer_check(const firn_writer *writer, firn_error *err)
{
    return writer->failure ? fail_to_write(writer->path, writer->failure, err) : FIRN_OK;
}

static struct {
    firn_commit_task *run;
    void *context;
    pthread_mutex_t lock;
} commit_task = {.lock = PTHREAD_MUTEX_INITIALIZER};

void firn_writer_before_commits(firn_commit_task *task, void *context)
{
    commit_task.run = task;
    commit_task.context = context;
}

static firn_status run_commit_task(const char *path, firn_error *err)
{
    if (!commit_task.run)
        return FIRN_OK;
    pthread_mutex_lock(&commit_task.lock);
    firn_status status = commit_task.run(commit_task.context, path, err);
    pthread_mutex_unlock(&commit_task.lock);
    return status;
}

firn_status firn_writer_commit(firn_writer *writer, firn_error *err)
{
    flush_buffer(writer);
    /* Some file systems cannot synchronise, and say so with these codes. */
    if (writer->flushes && !writer->failure &&
        TEMP_FAILURE_RETRY(fdatasync(writer->descriptor)) != 0 && errno != EINVAL &&
        errno != ENOTSUP)
        writer->failure = errno;
    if (close(writer->descriptor) != 0 && !writer->failure && errno != EINTR)
        writer->failure = errno;
    writer->descriptor = -1;
    firn_status status = writer->failure ? FIRN_OK : run_commit_task(writer->path, err);
    if (status == FIRN_OK) {
        if (!writer->failure && rename(writer->temporary_path, writer->path) != 0)
            writer->failure = errno;
        if (!writer->failure)
            forget_temporary(writer);
        status = firn_writer_check(writer, err);
    }
    firn_writer_discard(writer);
    return status;
}

void firn_writer_discard(firn_writer *writer)
{
    if (!writer)
        return;
    if (writer->descriptor >= 0)
        close(writer->descriptor);
    if (writer->temporary_path) {
        unlink(writer->temporary_path);
        forget_temporary(writer);
    }
    free(writer->path);
    free(writer);
}

firn_status firn_writer_end(firn_writer *writer, firn_status status, firn_error *err)
{
    if (status == FIRN_OK)
        return firn_writer_commit(writer, err);
    if (status != FIRN_IO_ERROR) /* those name the file already */
        firn_error_context(err, "writing '%s'", writer->path);
    firn_writer_discard(writer);
    return status;
}

firn_status firn_file_write(const char *path, const void *bytes, size_t size, firn_error *err)
{
    firn_writer *writer = NULL;
    FIRN_TRY(firn_writer_open(path, &writer, err));
    firn_writer_write(writer, bytes, size);
    return firn_writer_commit(writer, err);
}

firn_status firn_file_write_text(const char *path, firn_text *text, firn_error *err)
{
    firn_status status = firn_text_check(text, err);
    if (status == FIRN_OK)
        status = firn_file_write(path, text->bytes, text->length, err);
    firn_text_free(text);
    return status;
}
