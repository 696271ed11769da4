/* The files that an earlier job left under an output root, and moving them out of the way.
 *
 * A job lists them when it starts, and moves them once its inputs have passed their checks. They go
 * into a new folder beside them: earlier_1, earlier_2 and so on. */
#ifndef FIRN_BASE_EARLIER_FILES_H
#define FIRN_BASE_EARLIER_FILES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    char *path;
    const char *ending; /* the part of the path after the root */
    uint64_t device, inode;
    bool stays;
} firn_earlier_file;

/* Starts as {0}. */
typedef struct firn_earlier_files {
    int count;
    firn_earlier_file *files;
} firn_earlier_files;

/* Lists the files whose names are the root and then a match of `endings`, an extended regular
 * expression. A folder that does not exist has none. Release *list also after a failure. */
FIRN_NODISCARD firn_status firn_earlier_files_find(const char *root, const char *endings,
                                                   firn_earlier_files *list, firn_error *err);

/* If the path, which may be NULL or no path at all, leads to a listed file, that file stays. */
void firn_earlier_files_keep(firn_earlier_files *list, const char *path);

/* Moves the others, with a note. A file that has been replaced since the listing stays too. */
FIRN_NODISCARD firn_status firn_earlier_files_move(firn_earlier_files *list, firn_error *err);

void firn_earlier_files_release(firn_earlier_files *list);

/* Whether a file lies in one of those folders. */
bool firn_file_was_moved_aside(const char *path);

#endif
