/* What the stages of a search share.
 *
 * Each stage has a plan, which is made once and then only read, and work space for each thread. A
 * thread takes a group of particles, its members, through all stages on its own. A view is a class
 * in a coarse orientation, and its children are the finer orientations of pass 2. */
#ifndef FIRN_CPU_SETUP_SETUP_H
#define FIRN_CPU_SETUP_SETUP_H

#include "base/buffer.h"
#include "cpu/kernels/kernels.h"
#include "cpu/setup/handles.h"

/* The bounds of the work space. Beyond them a search takes more steps. */
typedef struct {
    int group_size;        /* particles that a thread takes together */
    int64_t group_bytes;   /* a thread's prepared particles */
    int64_t coarse_scores; /* a thread's stored scores of pass 1 */
    int64_t fine_scores;   /* and of pass 2 */
    int selector_scores;   /* scores that the significance rule holds at once */
    int contributions;     /* contributions that wait for back-projection */
    int64_t panel_bytes;   /* cached coarse slices, for all threads */
    int64_t slice_bytes;   /* each pass's other cached slices, or an observer's products */
    int64_t private_bytes; /* a thread's own copy of the centres of the sums */
} firn_limits;

typedef struct {
    const firn_search *search;
    const firn_plane *plane;
    const firn_kernels *kernels;
    firn_volume_grid grid;
    firn_limits limits;
    int thread_count;
    firn_pool *pool; /* for the plans */
} firn_search_setup;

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
    float *shift_prior;                      /* as in the batch, through firn_setup_prior */

    firn_strip_image coarse_image, fine_image; /* the first is for a search without panels */
    firn_insert_tile *tiles;
    double *shell_power; /* of the masked image */
    double constant;     /* the part of E that no sample changes, or the image's squared norm */

    firn_selection coarse, fine;

    firn_posterior posterior; /* its heaviest sample, so far */
    double weight, shift_x, shift_y, shift_squared, shift_y_squared, scale_sums[2];
} firn_group_member;

/* A class in a coarse orientation. */
typedef struct {
    int32_t class_index, direction, psi;
    float prior;
} firn_coarse_pose;

/* One member at one view, with the children of its significant shifts. */
typedef struct {
    firn_coarse_pose view;
    int32_t member;
    int32_t first_shift, shift_count; /* in firn_rows.shifts */
    float highest;                    /* of its scores */
} firn_row;

/* The significant samples of pass 1, and the scores of their children, in bounded memory. Rows of
 * one member are consecutive, and so are their scores. */
typedef struct {
    int octets; /* that the children of an orientation fill */
    int count, shift_count, most_shifts;
    firn_row *rows;
    int32_t *shifts; /* fine shifts */
    float *scores;   /* [row][octet][shift][lane] */
} firn_rows;

static inline float *firn_row_scores(const firn_rows *rows, const firn_row *row, int octet)
{
    return rows->scores +
           ((int64_t)row->first_shift * rows->octets + (int64_t)octet * row->shift_count) *
               FIRN_OCTET;
}

static inline const firn_complex *firn_setup_reference(const firn_search_setup *setup,
                                                       int class_index)
{
    return firn_cpu_reference(setup->search->imaging.references[class_index])->voxels;
}

/* Correlation only asks whether a sample is searched. */
static inline float firn_setup_prior(const firn_search_setup *setup, float prior)
{
    return setup->plane->correlation && prior > -INFINITY ? 0 : prior;
}

static inline bool firn_setup_searches(const firn_search_setup *setup,
                                       const firn_group_member *member, int class_index)
{
    int only = member->particle->only_class;
    return setup->search->class_active[class_index] && (only < 0 || only == class_index);
}

/* The in-plane angles from this one on are those before it, turned by 180 degrees. The slice of
 * such a mate is the conjugate of its partner's. */
static inline int firn_setup_distinct_psi(const firn_search_setup *setup)
{
    int count = setup->search->grid.psi_count;
    return count % 2 == 0 && !setup->search->own_orientations ? count / 2 : count;
}

/* Whether all particles meet the same views at the same shifts, and so the same panels. */
static inline bool firn_setup_has_panels(const firn_search_setup *setup)
{
    return setup->search->direction_prior && !setup->search->shifts_in_filament_frame;
}

static inline int firn_setup_shift_prior_count(const firn_search_setup *setup)
{
    const firn_search *search = setup->search;
    return search->shift_count * (search->shift_prior_by_class ? search->imaging.class_count : 1);
}

static inline const float *firn_setup_shift_prior(const firn_search_setup *setup,
                                                  const firn_group_member *member, int class_index)
{
    const firn_search *search = setup->search;
    return member->shift_prior +
           (search->shift_prior_by_class ? class_index * search->shift_count : 0);
}

/* A shift of the search in the frame of a particle's image. */
static inline firn_shift firn_setup_image_shift(const firn_search_setup *setup,
                                                const firn_group_member *member, firn_shift shift)
{
    return setup->search->shifts_in_filament_frame
               ? firn_image_frame(member->particle->axis, shift.x, shift.y)
               : shift;
}

static inline int firn_setup_shift_children(const firn_search_setup *setup)
{
    return 1 << (2 * setup->search->grid.oversampling);
}

#endif
