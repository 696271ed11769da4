/* How much memory this process may count on. */
#ifndef FIRN_IO_HOST_MEMORY_H
#define FIRN_IO_HOST_MEMORY_H

#include <stdint.h>

#include "base/error.h"

/* The machine's memory, or the limit of this process's control group if that is lower. */
int64_t firn_host_memory_bytes(void);

/* What a cache may take a share of: no more than that, than Slurm has granted the job on this host,
 * or than the limit on this process's address space. Slurm's grant may be enforced by polling,
 * which no control group shows. */
int64_t firn_host_memory_allowance_bytes(void);

/* Fails with both amounts, and the remedy, if work needs more than the first. The system would
 * grant the memory, and kill the process once it is used. */
FIRN_NODISCARD firn_status firn_host_memory_check(const char *work, double bytes,
                                                  const char *remedy, firn_error *err);

/* The same for work that holds so many cubes of floats. */
FIRN_NODISCARD firn_status firn_host_memory_check_maps(const char *work, double map_count,
                                                       int box_px, firn_error *err);

/* The lowest memory limit, of version 1 or 2, on the control groups in a list laid out like
 * /proc/self/cgroup and on their parents, under a root like /sys/fs/cgroup. INT64_MAX if none. */
int64_t firn_cgroup_limit_bytes(const char *list_path, const char *root);

#endif
