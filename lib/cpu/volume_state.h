/* What the files behind cpu/volumes.h share. */
#ifndef FIRN_CPU_VOLUME_STATE_H
#define FIRN_CPU_VOLUME_STATE_H

#include "cpu/volumes.h"
#include "fourier/ball.h"

/* A firn_sum as a vector: re, im, weight, unused. */
typedef float firn_voxel __attribute__((vector_size(16), may_alias));

typedef struct {
    firn_buffer reference;
    firn_complex *placed; /* the caller's memory, which stands in for that buffer; or NULL */
    firn_buffer sums;     /* zero beyond the current grid */
    firn_buffer flushed;  /* the second level of the sums */
    bool has_reference, has_flushed;
} firn_volume_slot;

struct firn_volumes {
    int box_px, padding, thread_count;
    int slot_count, largest_size;
    firn_volume_slot *slots;
    firn_volume_grid grid;
    /* floor(2 r / padding) by r^2, up to the largest radius; see firn_shell_of and firn_band_of. */
    uint16_t *half_shell;
    float *inverse_taper;          /* 1 / firn_interpolation_taper by r^2, over the whole map */
    firn_volume_transform *padded; /* made at first use */
    firn_buffer work;              /* for one operation at a time */
};

static inline firn_complex *firn_reference_of(const firn_volumes *volumes, int slot)
{
    const firn_volume_slot *state = &volumes->slots[slot];
    return state->placed ? state->placed : state->reference.memory;
}

/* round(r / padding) and floor(r / padding). */
static inline int firn_shell_of(int half_shell)
{
    return (half_shell + 1) / 2;
}

static inline int firn_band_of(int half_shell)
{
    return half_shell / 2;
}

/* B / weight, or 0 where there is no weight. */
static inline firn_complex firn_weighted_mean(firn_voxel sum, float weight)
{
    return weight > 0 ? (firn_complex){sum[0] / weight, sum[1] / weight} : (firn_complex){0, 0};
}

/* The number of values of r^2 in a map, from 0 to that of its corner. */
static inline int firn_squared_radius_count(int box_px)
{
    return 3 * (box_px / 2) * (box_px / 2) + 1;
}

/* Makes room for a slot's reference on the current grid, with any content. */
FIRN_NODISCARD firn_status firn_volumes_reserve_reference(firn_volumes *volumes, int slot,
                                                          firn_error *err);

/* Brings both levels of a slot's sums together, and gives them. */
firn_voxel *firn_volumes_gather_sums(firn_volumes *volumes, int slot);

/* The first steps of a reconstruction, up to the plain Fourier series on the map's voxels. Needs
 * volumes->padded. */
FIRN_NODISCARD firn_status firn_volumes_sum_series(firn_volumes *volumes, int slot,
                                                   const double *tau2, double gridding_weight,
                                                   float *map, double *completeness,
                                                   firn_error *err);

/* Adds the terms of the voxels x < count of one row to bins, which is [box / 2 + 1][terms]. */
typedef void firn_row_terms(const void *context, int y, int z, int count, double *bins);

/* Sums such terms over the half ball r^2 <= squared_radius, in an order that no thread count
 * changes. *totals lies in volumes->work. */
FIRN_NODISCARD firn_status firn_volumes_sum_rows(firn_volumes *volumes, int squared_radius,
                                                 int term_count, firn_row_terms *add_row,
                                                 const void *context, const double **totals,
                                                 firn_error *err);

/* The same for two terms, giving the first over the second, or 0 where that is not positive. */
FIRN_NODISCARD firn_status firn_volumes_average_rows(firn_volumes *volumes, int squared_radius,
                                                     firn_row_terms *add_row, const void *context,
                                                     double *means, firn_error *err);

#endif
