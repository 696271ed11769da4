/* Files that appear whole or not at all, and reading files that may be gzipped.
 *
 * Every error names the file and the system's reason. */
#ifndef FIRN_BASE_FILE_H
#define FIRN_BASE_FILE_H

#include <stdint.h>

#include "base/text.h"

/* Writes under a hidden temporary name in the file's folder. The first failure is remembered,
 * makes later writes do nothing, and is reported by the commit. Small writes are gathered; large
 * ones go straight to the system. One thread at a time may use a writer.
 *
 * Opening a writer makes the process ignore SIGXFSZ, so that a file-size limit is an error like a
 * full disk and not sudden death. */
typedef struct firn_writer firn_writer;

/* The folder must exist. The caller ends *out with a commit or a discard; NULL on failure. */
FIRN_NODISCARD firn_status firn_writer_open(const char *path, firn_writer **out, firn_error *err);

void firn_writer_write(firn_writer *writer, const void *bytes, size_t size);
FIRN_PRINTF(2, 3) void firn_writer_printf(firn_writer *writer, const char *format, ...);

/* Moves on by size bytes, which read as zeros and may take no room on the disk. A write must follow
 * before the commit. */
void firn_writer_skip(firn_writer *writer, size_t size);

/* Overwrites bytes that were written earlier, such as a header. */
void firn_writer_patch(firn_writer *writer, int64_t offset, const void *bytes, size_t size);

/* Reports a failure so far, so that a long job can stop early. */
FIRN_NODISCARD firn_status firn_writer_check(const firn_writer *writer, firn_error *err);

/* Flushes the file to the disk and gives it its name. On failure the temporary file is removed
 * and an older file of that name is untouched. Frees the writer in either case. */
FIRN_NODISCARD firn_status firn_writer_commit(firn_writer *writer, firn_error *err);

/* Has a task run, by one thread at a time, just before any file gets its name. Its failure is that
 * of the commit, and it must commit nothing itself. NULL withdraws it. No thread may be writing. */
typedef firn_status firn_commit_task(void *context, const char *path, firn_error *err);
void firn_writer_before_commits(firn_commit_task *task, void *context);

/* Whether the writers that this thread opens from now on wait for the disk; true at first. Without
 * that a file still appears whole or not at all, unless the machine itself goes down. */
void firn_writer_set_flushing(bool flush);

/* A file's length and its CRC-32, that of zlib and gzip. */
typedef struct {
    int64_t bytes;
    uint32_t checksum;
} firn_digest;

/* Has each writer that this thread opens from now on keep *digest up to date, until a call with
 * NULL. It covers the whole file after the commit. Such a writer cannot be patched. */
void firn_writer_set_digest(firn_digest *digest);

/* Continues a digest, which starts as {0}. */
void firn_digest_add(firn_digest *digest, const void *bytes, size_t size);
void firn_digest_add_zeros(firn_digest *digest, size_t size);

/* Removes the temporary file and frees the writer. Accepts NULL. */
void firn_writer_discard(firn_writer *writer);

/* Commits if status is FIRN_OK. Otherwise discards, names the file in err, and returns status. */
FIRN_NODISCARD firn_status firn_writer_end(firn_writer *writer, firn_status status,
                                           firn_error *err);

/* For a process about to exit in mid-work: removes the temporary files of all threads' writers,
 * none of which can be committed afterwards. */
void firn_writer_abandon_all(void);

/* Open, write and commit in one call. */
FIRN_NODISCARD firn_status firn_file_write(const char *path, const void *bytes, size_t size,
                                           firn_error *err);

/* The same for a text, unless building it has failed. Frees the text in either case. */
FIRN_NODISCARD firn_status firn_file_write_text(const char *path, firn_text *text, firn_error *err);

/* Reads until the bytes are there or the file ends: their number, or -1 with errno set. A negative
 * offset stands for the present place in a pipe. */
int64_t firn_read_at(int descriptor, int64_t offset, void *bytes, size_t size);

/* A network's file system may fail for a moment. Says whether a read is worth another try after so
 * many failures, and if so waits a little. */
bool firn_read_may_recover(int failure_count);

/* firn_read_at, tried again in that way. */
int64_t firn_read_patiently(int descriptor, int64_t offset, void *bytes, size_t size);

/* Reads a file from start to end, patiently, unpacking it if its content is gzipped. */
typedef struct firn_reader firn_reader;

/* The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_reader_open(const char *path, firn_reader **out, firn_error *err);

/* *received is below size only at the end of the file. Damaged or cut gzip data are an error. */
FIRN_NODISCARD firn_status firn_reader_read(firn_reader *reader, void *bytes, size_t size,
                                            size_t *received, firn_error *err);

/* After the first read: the length of a plain file; negative for one that is gzipped or a pipe. */
int64_t firn_reader_plain_bytes(const firn_reader *reader);

void firn_reader_close(firn_reader *reader); /* accepts NULL */

/* Reads a whole file in that way. A NUL follows its *size bytes. The caller frees *bytes, which
 * is NULL on failure. */
FIRN_NODISCARD firn_status firn_file_read(const char *path, char **bytes, size_t *size,
                                          firn_error *err);

/* Of what firn_file_read would give. */
FIRN_NODISCARD firn_status firn_file_digest(const char *path, firn_digest *digest, firn_error *err);

/* Whether two paths name one file that exists. */
bool firn_file_is_same(const char *path, const char *other_path);

bool firn_file_exists(const char *path);

/* Lists the files whose paths start with a prefix, such as "Class3D/job001/run". Appends what
 * follows the prefix in each, and a NUL. Gives 0, or the errno if the folder cannot be listed. */
int firn_folder_list(const char *prefix, firn_text *endings);

/* Creates a folder and its missing parents. An existing folder is fine. */
FIRN_NODISCARD firn_status firn_folder_create(const char *path, firn_error *err);

/* Makes ready for files named by a path or prefix, such as "Class3D/job001/run": creates the
 * folder part, and fails if no file can be made there. */
FIRN_NODISCARD firn_status firn_folder_prepare_for(const char *prefix, firn_error *err);

/* The length of a path's folder part with its last slash; 0 if there is none. */
size_t firn_path_folder_length(const char *path);

#endif
