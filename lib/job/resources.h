/* Where a refinement keeps its images, and what it takes of memory and disk. All are collective. */
#ifndef FIRN_JOB_RESOURCES_H
#define FIRN_JOB_RESOURCES_H

#include "job/refinement.h"

/* Once the data set is open. Gives the workers of a host one cache of images, and opens the scratch
 * file. A scratch folder that cannot be used gets a warning. */
void firn_resources_open_stores(firn_refinement *job);

/* Once the images have been read: says what went to scratch. */
void firn_resources_log_scratch(const firn_refinement *job);

/* Warns if the ranks of a host may together need more memory than it has. */
FIRN_NODISCARD firn_status firn_resources_check_hosts(const firn_refinement *job, firn_error *err);

/* For --dry_run: the memory of the last iteration, and the room for the output. */
FIRN_NODISCARD firn_status firn_resources_log_plan(const firn_refinement *job, firn_error *err);

/* At the end: each worker's device, its share of the particles, and its peak device memory. */
FIRN_NODISCARD firn_status firn_resources_log_use(const firn_refinement *job, firn_error *err);

#endif
