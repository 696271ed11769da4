/* Aligned particles, shared among states that each have a small map for either half set.
 *
 * A particle enters the maps of its own half, and is scored against those of the other, so that it
 * never fits its own noise. docs/states.md has the method. Functions that take `err` are collective
 * in the way of methods/variability/aligned.h. */
#ifndef FIRN_METHODS_STATES_SORTING_H
#define FIRN_METHODS_STATES_SORTING_H

#include "methods/states/findings.h"
#include "methods/variability/mean.h"

/* The maps of fewer particles cannot be compared. */
enum { FIRN_FEWEST_IN_STATE = 30 };

typedef struct {
    float shares[FIRN_MOST_STATES]; /* its probability for each state, if it is not junk */
    float junk;                     /* its probability of being junk */
    int state;                      /* the likeliest, also for junk */
    float scale;                    /* its signal over that of the state's map */
} firn_sorted_particle;

static inline bool firn_is_junk(const firn_sorted_particle *particle)
{
    return particle->junk > 0.5F;
}

typedef struct {
    int source;            /* the class of the model that it descends from */
    int node;              /* in the tree of splits, if the caller keeps one */
    double particle_count; /* the sum of its shares */
    float *maps;           /* [half][voxel], filtered */
    float *raw_maps;       /* the same before filtering; in one block with maps */
} firn_state;

/* All is borrowed. */
typedef struct {
    firn_aligned *set;
    const uint8_t *half_of; /* by id */
    int last_shell;
    double diameter_angstrom;
    const firn_symmetry *symmetry;
    const float *outline;  /* a small mask, which holds the whole particle */
    const float *variable; /* a small mask: where states may differ */
    /* NULL, or a further symmetry for a small map of a state. Threads call it at once. */
    firn_status (*symmetrise)(const void *context, int source, float *map, firn_error *err);
    const void *context;
    firn_assignment *movable_poses; /* those of the set, or NULL if they must stay */
    firn_draw_key key;
} firn_sorting_input;

typedef struct {
    firn_sorting_input input;
    int64_t particle_count;
    firn_sorted_particle *particles; /* by id */
    int state_count;
    firn_state states[FIRN_MOST_STATES];

    /* Private. Volumes are by 2 state + half. */
    int64_t *ids;
    firn_buffer products;
    double *prior; /* by shell: the variance of a correction to a map */
    firn_volumes fine[2 * FIRN_MOST_STATES], coarse[2 * FIRN_MOST_STATES];
    firn_volumes sums[2 * FIRN_MOST_STATES];
} firn_sorting;

/* Measures the noise, and makes the maps. The states are the poses' classes from
 * first_class on, and particles of other classes start as junk. *sorting starts as {0}, and is
 * released also after a failure. */
FIRN_NODISCARD firn_status firn_sorting_start(const firn_sorting_input *input, int first_class,
                                              int state_count, firn_sorting *sorting,
                                              firn_error *err);

void firn_sorting_release(firn_sorting *sorting);

enum { FIRN_BOTH_HALVES = -1 };

/* Makes the states' maps of one half, or of both, from the particles' shares. */
FIRN_NODISCARD firn_status firn_sorting_update_maps(firn_sorting *sorting, int half,
                                                    firn_error *err);

/* Makes the shares of one half's particles from the other half's maps. Junk keeps its shares unless
 * with_junk is set. Adds to moved, by state, the particles that have come and gone. */
FIRN_NODISCARD firn_status firn_sorting_assign(firn_sorting *sorting, int half, bool with_junk,
                                               double *moved, firn_error *err);

/* ---- For the steps of sorting ---- */

/* Of two maps, where -1 stands for the image. */
static inline double firn_projected_product(const firn_projected *projected, int map, int other)
{
    int row = 1 + (map > other ? map : other), column = 1 + (map > other ? other : map);
    return projected->products[firn_triangle_index(row, column)];
}

/* The shell of the particle's diameter over `periods`. */
static inline double firn_sorting_shell(const firn_sorting *sorting, double periods)
{
    const firn_aligned *set = sorting->input.set;
    return periods * set->box_px * set->pixel_angstrom / sorting->input.diameter_angstrom;
}

/* The particles of one half set that have this as their likeliest state. */
typedef struct {
    int state, half;
    bool with_junk;
    /* Gets a particle's products. Threads call it at once. */
    void (*take)(void *context, const float *products, int64_t id);
    void *context;
} firn_group_visit;

FIRN_NODISCARD firn_status firn_sorting_visit(firn_sorting *sorting, const firn_posed_terms *terms,
                                              const firn_group_visit *visit, firn_error *err);

/* Of the particles that are not junk and have this as their likeliest state. -1 stands for any
 * state. Valid until the next list. */
firn_subset firn_sorting_list(firn_sorting *sorting, int state, int half);

firn_population firn_sorting_population(firn_sorting *sorting, int state);

static inline int firn_likeliest_state(const firn_sorting *sorting,
                                       const firn_sorted_particle *particle)
{
    int best = 0;
    for (int s = 1; s < sorting->state_count; s++)
        best = particle->shares[s] > particle->shares[best] ? s : best;
    return best;
}

/* Sets each state's particle count, and each particle's likeliest state. */
void firn_sorting_count(firn_sorting *sorting);

/* Adds a copy of a state as the last one, without particles. */
FIRN_NODISCARD firn_status firn_sorting_copy_state(firn_sorting *sorting, int state,
                                                   firn_error *err);

/* Gives one state's particles to another. The last state takes its number, and the maps need an
 * update. */
void firn_sorting_dissolve(firn_sorting *sorting, int state, int heir);

/* Fills order with the states from the largest to the smallest. */
void firn_sorting_rank(const firn_sorting *sorting, int *order);

#endif
