/* Aligned particles against small maps: the operations of backend/posed.h for a whole team.
 *
 * Small maps have the length of the model's box, and only as many voxels as the resolution needs.
 * Their transforms have the model's scale and shells. The images' transforms are kept from their
 * first use on, whatever the poses, so a job opens the set once.
 *
 * Functions that take `err` are collective unless they say otherwise: every rank passes the same
 * arguments, and gets the same status and the same bits. They are called outside any search, and
 * leave the device's iteration and handles alone. */
#ifndef FIRN_METHODS_VARIABILITY_ALIGNED_H
#define FIRN_METHODS_VARIABILITY_ALIGNED_H

#include "backend/posed.h"
#include "base/progress.h"
#include "engine/dataset.h"
#include "engine/model.h"
#include "parallel/team.h"
#include "volume/padded.h"

/* All is borrowed until the set is closed. */
typedef struct {
    firn_team *team;
    firn_device *device; /* configured; NULL on a rank that takes no particles */
    const firn_dataset *data;
    /* [particle]. Angles, origins and norm corrections are read anew at each call. */
    const firn_assignment *poses;
    int last_shell;     /* the finest that any call will use; at most half the model's box */
    int64_t host_bytes; /* for this rank's transforms; 0 for its share of a quarter of the host's */
} firn_aligned_input;

typedef struct {
    firn_aligned_input input;
    int box_px; /* of small maps */
    double pixel_angstrom;
    int64_t voxel_count;
    int shell_count; /* of their spectra: box_px / 2 + 1 */

    /* [optics group][shell]: 1 / sigma^2, which every call uses. It starts as ones, and
     * firn_mean_fit sets it. Images are not masked, so a model's noise does not apply. */
    float *noise_weight;

    /* Private. */
    firn_pool pool;
    firn_posed_setup setup;
    firn_posed_images *images;
    int worker, worker_count;
    bool leader_works, has_read;
    firn_progress progress; /* of the call in hand */
    firn_sum *piece;        /* of the leader's sums */
    int thread_count;
    firn_buffer particles, rows, own_products;
    firn_padded **transforms; /* [padding - 1][thread], made at their first use */
} firn_aligned;

/* *set starts as {0}, stays in place, and is closed also after a failure. */
FIRN_NODISCARD firn_status firn_aligned_open(const firn_aligned_input *input, firn_aligned *set,
                                             firn_error *err);

void firn_aligned_close(firn_aligned *set);

/* Inline, so that static analysis sees that a rank's own failure stands. */
FIRN_NODISCARD static inline firn_status firn_aligned_agree(const firn_aligned *set,
                                                            firn_status status, firn_error *err)
{
    firn_team *team = set->input.team;
    firn_status agreed = team->agree(team, "comparing aligned particles", status, err);
    return agreed != FIRN_OK ? agreed : status;
}

/* Some particles. */
typedef struct {
    int64_t count;
    const int64_t *ids;
} firn_subset;

/* ---- Maps. None of these is collective. ---- */

/* Padding is 1 or 2. Without it a slice is off by a few percent of its power, which is good enough
 * for a difference from the mean but not for the mean, and volumes are an eighth the size. The
 * grid has one more shell, which the outermost pixels touch. */
static inline firn_volume_grid firn_aligned_grid(const firn_aligned *set, int padding,
                                                 int last_shell)
{
    return firn_volume_grid_for(set->box_px, padding, 2 * (last_shell + 1));
}

/* Between a map of the model's box and a small one. */
FIRN_NODISCARD firn_status firn_aligned_shrink(const firn_aligned *set, const float *map,
                                               float *small, firn_error *err);
FIRN_NODISCARD firn_status firn_aligned_enlarge(const firn_aligned *set, const float *small,
                                                float *map, firn_error *err);

/* The same for a mask, whose values stay between 0 and 1. */
FIRN_NODISCARD firn_status firn_aligned_shrink_mask(const firn_aligned *set, const float *mask,
                                                    float *small, firn_error *err);

/* A soft sphere, as a small map. */
void firn_aligned_sphere(const firn_aligned *set, double diameter_angstrom, float *mask);

/* Does task `index` with a transform of its own, for the functions of volume/padded.h and
 * volume/reconstruction/sums.h. */
typedef firn_status firn_map_task(void *context, int index, firn_padded *padded, firn_error *err);

/* Shares `count` tasks among the threads. */
FIRN_NODISCARD firn_status firn_aligned_each_map(firn_aligned *set, int padding, int count,
                                                 firn_map_task *task, void *context,
                                                 firn_error *err);

/* The spectra of several maps, or several volumes of sums. Start from {0}; memory is kept from one
 * use to the next. */
typedef struct {
    firn_volume_grid grid;
    int count;
    size_t stride_bytes;
    firn_buffer buffer;
} firn_volumes;

/* Leaves any content. */
FIRN_NODISCARD firn_status firn_volumes_reserve(firn_volumes *volumes, firn_volume_grid grid,
                                                int count, size_t voxel_bytes, firn_error *err);

void firn_volumes_release(firn_volumes *volumes);

static inline firn_complex *firn_spectrum_in(const firn_volumes *spectra, int index)
{
    return (firn_complex *)((char *)spectra->buffer.memory + spectra->stride_bytes * (size_t)index);
}

static inline firn_sum *firn_sums_in(const firn_volumes *sums, int index)
{
    return (firn_sum *)firn_spectrum_in(sums, index);
}

/* From [map][voxel] to spectra for slices. */
FIRN_NODISCARD firn_status firn_aligned_analyse(firn_aligned *set, const float *maps, int count,
                                                firn_volume_grid grid, firn_volumes *spectra,
                                                firn_error *err);

typedef struct {
    const firn_volumes *sums; /* of residuals; the one at `index` */
    int index;
    const float *prior; /* by shell, positive: one over the variance of the new map */
    float kept_share;   /* of the map that was subtracted from the images */
    firn_complex *work; /* room for a spectrum on the sums' grid */
} firn_map_update;

/* Replaces the map V by (B + kept_share W V) / (W + prior). */
FIRN_NODISCARD firn_status firn_map_add_residuals(const firn_map_update *update,
                                                  firn_padded *padded, float *map, firn_error *err);

/* The terms of a call: the first spectrum of `mean`, and `count` of `maps` from `first` on. Either
 * may be NULL. */
firn_posed_terms firn_aligned_terms(const firn_aligned *set, int last_shell,
                                    const firn_volumes *mean, const firn_volumes *maps, int first,
                                    int count);

/* ---- Particles. Arrays follow the subset's order. ---- */

/* products gets [particle][firn_product_count]. */
FIRN_NODISCARD firn_status firn_aligned_multiply(firn_aligned *set, firn_subset subset,
                                                 const firn_posed_terms *terms, float *products,
                                                 firn_error *err);

typedef struct {
    const float *coefficients;       /* [particle][term]; NULL for the image alone */
    int target_count;                /* at most FIRN_MOST_TARGETS */
    const firn_target_share *shares; /* [particle][target] */
    firn_volume_grid grid;
} firn_aligned_insertion;

/* Overwrites sums with one volume for each target. They have their Friedel mates, but no symmetry.
 */
FIRN_NODISCARD firn_status firn_aligned_insert(firn_aligned *set, firn_subset subset,
                                               const firn_posed_terms *terms,
                                               const firn_aligned_insertion *insertion,
                                               firn_volumes *sums, firn_error *err);

/* Sets noise_weight up to the terms' last shell, from the power of such combinations. */
FIRN_NODISCARD firn_status firn_aligned_measure_noise(firn_aligned *set, firn_subset subset,
                                                      const firn_posed_terms *terms,
                                                      const float *coefficients, firn_error *err);

#endif
