/* The files of a tomography project, and the optimisation set that names them. */
#ifndef FIRN_IO_TOMOGRAPHY_OPTIMISATION_SET_H
#define FIRN_IO_TOMOGRAPHY_OPTIMISATION_SET_H

#include "star/star.h"

/* Start from {0}. It owns the paths, which can be opened from the working directory. */
typedef struct {
    char *particles, *tomograms;
    char *trajectories; /* may be NULL */
} firn_tomo_files;

/* Any of the four paths may be NULL or empty, and one that is given wins over the set's. A file
 * that does not exist is an error, and so is having no particles or no tomograms. The caller
 * releases *out, after a failure too. */
FIRN_NODISCARD firn_status firn_tomo_files_find(const char *set_path, const char *particles,
                                                const char *tomograms, const char *trajectories,
                                                firn_tomo_files *out, firn_error *err);

void firn_tomo_files_release(firn_tomo_files *files);

/* Gives a document whose first block is the set, with paths from the working directory. The caller
 * owns *out, also after a failure. */
FIRN_NODISCARD firn_status firn_optimisation_set_read(const char *path, firn_star **out,
                                                      firn_error *err);

/* The file that such a set names under a label, or NULL. */
const char *firn_optimisation_set_entry(const firn_star *set, const char *label);

/* Writes an optimisation set, atomically. trajectories may be NULL. */
FIRN_NODISCARD firn_status firn_optimisation_set_write(const char *path, const char *particles,
                                                       const char *tomograms,
                                                       const char *trajectories, firn_error *err);

#endif
