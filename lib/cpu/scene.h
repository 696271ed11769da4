/* What the stages of a search share.
 *
 * Each stage has a plan, which is made once and then only read, and work space for each thread. A
 * thread takes a group of particles through all stages on its own. */
#ifndef FIRN_CPU_SCENE_H
#define FIRN_CPU_SCENE_H

#include "base/buffer.h"
#include "cpu/kernels.h"
#include "cpu/volumes.h"

/* The bounds of the work space. Beyond them a search takes more steps. */
typedef struct {
    int group_size;        /* particles that a thread takes together */
    int64_t group_bytes;   /* a thread's prepared particles */
    int64_t coarse_scores; /* a thread's stored scores of pass 1 */
    int64_t fine_scores;   /* and of pass 2 */
    int sieve_scores;      /* scores that the significance rule holds at once */
    int strokes;           /* strokes that wait for back-projection */
    int64_t panel_bytes;   /* cached coarse slices, for all threads */
    int64_t slice_bytes;   /* each pass's other cached slices, for all threads */
    int64_t private_bytes; /* a thread's own copy of the centres of the sums */
} firn_limits;

typedef struct {
    const firn_search *search;
    const firn_plane *plane;
    const firn_kernels *kernels;
    firn_volumes *volumes;
    firn_volume_grid grid;
    firn_limits limits;
    int thread_count;
    firn_pool *pool; /* for the plans */
} firn_scene;

/* The outcome of the significance rule. */
typedef struct {
    float best;       /* score */
    float last_depth; /* of the lightest significant sample */
    double total;     /* the sum of exp(score - best) over all samples */
    int64_t run_length;
} firn_selection;

static inline bool firn_selection_keeps(const firn_selection *selection, float score)
{
    return selection->best - score + FIRN_DEPTH_OF_BEST <= selection->last_depth;
}

/* One particle of a thread's group. */
typedef struct {
    const firn_batch_particle *particle;
    const firn_candidate *directions, *psis; /* of a local search */
    float *shift_prior;                      /* as in the batch, through firn_scene_prior */

    firn_strip_image coarse_image, fine_image; /* the first is for a search without panels */
    firn_insert_tile *tiles;
    double *shell_power; /* of the masked image */
    double constant;     /* the part of E that no sample changes, or the image's squared norm */

    firn_selection coarse, fine;

    firn_posterior posterior; /* its heaviest sample, so far */
    double weight, shift_x, shift_y, shift_squared, shift_y_squared, scale_sums[2];
} firn_member;

/* A class in a coarse orientation. */
typedef struct {
    int32_t class_index, direction, psi;
    float prior;
} firn_view;

static inline const firn_complex *firn_scene_reference(const firn_scene *scene, int class_index)
{
    return firn_volumes_reference(scene->volumes, scene->search->imaging.first_slot + class_index);
}

/* Correlation only asks whether a sample is searched. */
static inline float firn_scene_prior(const firn_scene *scene, float prior)
{
    return scene->plane->correlation && prior > -INFINITY ? 0 : prior;
}

static inline bool firn_scene_searches(const firn_scene *scene, const firn_member *member,
                                       int class_index)
{
    int only = member->particle->only_class;
    return scene->search->class_active[class_index] && (only < 0 || only == class_index);
}

/* The in-plane angles from this one on are those before it, turned by 180 degrees. The slice of
 * such a mate is the conjugate of its partner's. */
static inline int firn_scene_distinct_psi(const firn_scene *scene)
{
    int count = scene->search->grid.psi_count;
    return count % 2 == 0 && !scene->search->own_orientations ? count / 2 : count;
}

/* Whether all particles meet the same views at the same shifts, and so the same panels. */
static inline bool firn_scene_has_panels(const firn_scene *scene)
{
    return scene->search->direction_prior && !scene->search->shifts_in_filament_frame;
}

static inline int firn_scene_shift_prior_count(const firn_scene *scene)
{
    const firn_search *search = scene->search;
    return search->shift_count * (search->shift_prior_by_class ? search->imaging.class_count : 1);
}

static inline const float *firn_scene_shift_prior(const firn_scene *scene,
                                                  const firn_member *member, int class_index)
{
    const firn_search *search = scene->search;
    return member->shift_prior +
           (search->shift_prior_by_class ? class_index * search->shift_count : 0);
}

/* A shift of the search in the frame of a particle's image. */
static inline firn_shift firn_scene_image_shift(const firn_scene *scene, const firn_member *member,
                                                firn_shift shift)
{
    return scene->search->shifts_in_filament_frame
               ? firn_image_frame(member->particle->axis, shift.x, shift.y)
               : shift;
}

static inline int firn_scene_shift_children(const firn_scene *scene)
{
    return 1 << (2 * scene->search->grid.oversampling);
}

static inline int64_t firn_least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t firn_most(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int firn_compare_keys(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static inline void firn_sort_keys(uint64_t *keys, int count)
{
    qsort(keys, (size_t)count, sizeof *keys, firn_compare_keys);
}

#endif
