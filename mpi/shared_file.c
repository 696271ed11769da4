#include "mpi/shared_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

firn_shared_file firn_shared_file_create(size_t bytes)
{
    int descriptor = memfd_create("firn", MFD_CLOEXEC);
    struct stat facts;
    if (descriptor >= 0 && ftruncate(descriptor, (off_t)bytes) == 0 &&
        fstat(descriptor, &facts) == 0)
        return (firn_shared_file){getpid(), descriptor, facts.st_dev, facts.st_ino, bytes};
    if (descriptor >= 0)
        close(descriptor);
    return (firn_shared_file){.descriptor = -1};
}

void *firn_shared_file_map(const firn_shared_file *file, size_t bytes)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRId64 "/fd/%" PRId64, file->process, file->descriptor);
    /* In another container the same numbers name another file. */
    struct stat facts;
    if (file->descriptor < 0 || file->bytes != bytes || stat(path, &facts) != 0 ||
        facts.st_dev != file->device || facts.st_ino != file->inode)
        return NULL;
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    return memory == MAP_FAILED ? NULL : memory;
}

void firn_shared_file_close(const firn_shared_file *file)
{
    if (file->descriptor >= 0)
        close((int)file->descriptor);
}
