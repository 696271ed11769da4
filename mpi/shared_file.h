/* Memory that the processes of a host map together. Private to mpi/.
 *
 * It is a file without a name, which the others reach through its maker's entry in /proc. So it
 * goes with its last user, however the job ends, and a small /dev/shm does not limit it. */
#ifndef FIRN_MPI_SHARED_FILE_H
#define FIRN_MPI_SHARED_FILE_H

#include <stddef.h>
#include <stdint.h>

/* Plain numbers, to send to the others. */
typedef struct {
    int64_t process, descriptor; /* the descriptor is negative after a failure */
    uint64_t device, inode, bytes;
} firn_shared_file;

firn_shared_file firn_shared_file_create(size_t bytes);

/* In any process, while the maker keeps the file open. NULL if the size differs or the file is out
 * of reach, as it is from another container. Release the result with munmap. */
void *firn_shared_file_map(const firn_shared_file *file, size_t bytes);

/* In the maker. */
void firn_shared_file_close(const firn_shared_file *file);

#endif
