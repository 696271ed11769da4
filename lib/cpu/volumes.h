/* The references and sums of the CPU backend's slots, and everything that is done to a whole one.
 *
 * Functions named after an entry of firn_backend do what backend/backend.h says of that entry.
 * Calls come from one thread, and use its OpenMP threads. */
#ifndef FIRN_CPU_VOLUMES_H
#define FIRN_CPU_VOLUMES_H

#include "backend/backend.h"
#include "volume/reconstruction/storage.h"

typedef struct firn_volumes firn_volumes;

/* The memory that the volumes of a job, work space included, take at a current size. */
size_t firn_volumes_bytes(const firn_job_shape *job, int current_size);

/* Allocates no volume yet. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_volumes_create(const firn_job_shape *job, int thread_count,
                                               firn_volumes **out, firn_error *err);

void firn_volumes_free(firn_volumes *volumes); /* accepts NULL */

FIRN_NODISCARD firn_status firn_volumes_filter_map(firn_volumes *volumes,
                                                   const firn_map_filter *filter, float *map,
                                                   firn_error *err);

/* Invalidates every pointer that the accessors below have given. */
FIRN_NODISCARD firn_status firn_volumes_begin_iteration(firn_volumes *volumes, int current_size,
                                                        firn_error *err);

/* power may be NULL. */
FIRN_NODISCARD firn_status firn_volumes_set_reference(firn_volumes *volumes, int slot,
                                                      const float *map, double *power,
                                                      firn_error *err);

void firn_volumes_filter_reference(firn_volumes *volumes, int slot,
                                   const firn_reference_filter *filter);

FIRN_NODISCARD firn_status firn_volumes_set_planar_reference(firn_volumes *volumes, int slot,
                                                             const firn_complex *section,
                                                             firn_error *err);

/* The grid of this iteration, planar if the job is. Any thread may call this and the next two. */
firn_volume_grid firn_volumes_grid(const firn_volumes *volumes);

/* In the layout of firn_volume_index, zero beyond the radius. NULL if the slot has been given no
 * reference in this iteration. */
const firn_complex *firn_volumes_reference(const firn_volumes *volumes, int slot);

/* What back-projection adds to, in the same layout. Each pixel goes in once, on the side x >= 0;
 * complete_sums adds the Friedel mates of the plane x = 0. The member `unused` may be left with
 * any finite value. */
firn_sum *firn_volumes_sums(firn_volumes *volumes, int slot);

/* Moves a slot's sums into a second level and zeroes them, so that later terms are not rounded away
 * against a large total. The functions below see both levels. */
FIRN_NODISCARD firn_status firn_volumes_flush(firn_volumes *volumes, int slot, firn_error *err);

void firn_volumes_read_sums(firn_volumes *volumes, int slot, size_t first, size_t count,
                            firn_sum *voxels);
void firn_volumes_write_sums(firn_volumes *volumes, int slot, size_t first, size_t count,
                             const firn_sum *voxels);

/* The operators and the identity must form a group, or all be turns about z. The references stay
 * valid. */
FIRN_NODISCARD firn_status firn_volumes_complete_sums(firn_volumes *volumes, int slot,
                                                      const firn_matrix *operators,
                                                      int operator_count, firn_error *err);

FIRN_NODISCARD firn_status firn_volumes_add_copies(firn_volumes *volumes, int slot,
                                                   const firn_screw *screws, int screw_count,
                                                   firn_error *err);

void firn_volumes_join_sums(firn_volumes *volumes, int slot, int other_slot, int shell);
void firn_volumes_add_sums(firn_volumes *volumes, int slot, int other_slot);

FIRN_NODISCARD firn_status firn_volumes_correlate_sums(firn_volumes *volumes, int slot,
                                                       int other_slot, double *fsc,
                                                       firn_error *err);

FIRN_NODISCARD firn_status firn_volumes_mean_weights(firn_volumes *volumes, int slot,
                                                     double *weights, firn_error *err);

FIRN_NODISCARD firn_status firn_volumes_reconstruct(firn_volumes *volumes, int slot,
                                                    const double *tau2, double gridding_weight,
                                                    const firn_map_filter *filter, float *map,
                                                    double *completeness, firn_error *err);

void firn_volumes_place_reference(firn_volumes *volumes, int slot, firn_complex *memory);

FIRN_NODISCARD firn_status firn_volumes_set_threads(firn_volumes *volumes, int count,
                                                    firn_error *err);

#endif
