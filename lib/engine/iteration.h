/* One iteration: what the methods have decided that it does, and what its stages share.
 *
 * The particles fall into one or two sets, each with its own sums: the half sets, or two halves of
 * a subset that share one model.  */
#ifndef FIRN_ENGINE_ITERATION_H
#define FIRN_ENGINE_ITERATION_H

#include "engine/engine.h"
#include "engine/sampling.h"
#include "engine/statistics.h"
#include "geometry/neighbourhood.h"

typedef struct firn_search_plan firn_search_plan;

/* How a particle's previous pose sets up its search, and how its posterior gives its new pose.
 * engine/particle.h has the usual rules. Threads call them for different particles at once. */
typedef struct {
    /* Sets the origin that the search starts from, and the priors on its shifts. */
    void (*describe_shifts)(const firn_search_plan *plan, firn_batch_particle *particle,
                            float *shift_prior);
    /* Unless the search is global: appends the particle's candidates, and notes their places. */
    firn_status (*describe_angles)(const firn_search_plan *plan, firn_batch_particle *particle,
                                   firn_candidate_list *candidates, firn_error *err);
    /* NULL, or what follows describe_shifts in place of describe_angles, in a global search too. */
    firn_status (*describe_start)(const firn_search_plan *plan, firn_batch_particle *particle,
                                  float *shift_prior, firn_candidate_list *candidates,
                                  firn_error *err);
    /* Sets the origin of *pose, whose angles are still the previous ones. Gives the sum of Gamma
     * times the squared distance from the prior origin, in pixels. */
    double (*assign_shift)(const firn_search_plan *plan, const firn_batch_particle *particle,
                           const firn_posterior *posterior, firn_assignment *pose);
    /* Gives *pose the orientation `best`, and returns how far that turns it in degrees. */
    double (*assign_angles)(const firn_search_plan *plan, const firn_matrix *best,
                            firn_assignment *pose);
    const void *self; /* for rules that have a state */
} firn_pose_rules;

/* Something that is done to each new map of three dimensions, on the rank that owns its class.
 * Either function may be NULL. */
typedef struct {
    void *self;
    /* Before the half sets are compared. Sees their unregularised maps, and may set the mask within
     * which their FSC is taken. */
    firn_status (*outline)(void *self, firn_engine *engine, float *const half_maps[2],
                           const float **mask, firn_error *err);
    firn_status (*apply)(void *self, firn_engine *engine, firn_iteration *step, int half,
                         int class_index, float *map, firn_error *err);
} firn_regulariser;

/* A map that something else is to make from its sums, once the class has its spectra. */
typedef struct {
    int half, class_index;
    firn_sums *sums;            /* complete, on the rank's device; NULL for an image */
    const firn_sum *image_sums; /* an image's, on the host; valid during the call only */
    /* To be called once the map is in its place. Does all that follows a reconstruction. */
    firn_status (*finish)(void *context, firn_engine *engine, firn_iteration *step, int half,
                          int class_index, firn_error *err);
    void *context;
} firn_map_request;

/* A collective stage, which a method does for the engine. */
typedef struct {
    void *self;
    firn_method_stage *run;
} firn_delegate;

struct firn_iteration {
    /* ---- The engine proposes these, and methods change them when they decide. ---- */

    bool correlation;  /* scores are correlations */
    bool reviews;      /* accuracies are estimated, and the sampling is reconsidered */
    bool has_sampling; /* a method has settled the sampling, and sampling_change, already */
    bool is_saved;     /* the resulting model is written out */
    int set_count;
    bool compares_sets; /* in a model without halves, a class has the FSC of its two sets */
    int64_t *subset;    /* the schedule.subset_size particles, if a method has listed them */

    firn_reference_filter reference_filter;
    struct {
        void *self;
        /* For workers. Gives the device the references of one half of the model, and fills
         * their reference_power. */
        firn_status (*run)(void *self, firn_engine *engine, firn_iteration *step, int half,
                           firn_error *err);
    } set_references;

    firn_delegate search; /* searches every particle of the iteration once */
    /* For workers, if not NULL: searches a run of the queue, from this portion on, in place of the
     * device's own search of single images. */
    firn_status (*search_run)(firn_engine *engine, const firn_search_plan *plan, int run,
                              firn_portion portion, firn_statistics *sums, firn_error *err);

    double memory;              /* the share of each old parameter that stays; 0 to replace them */
    double tau2_fudge;          /* T */
    bool updates_empty_classes; /* they get a new map too */
    struct {
        void *self;
        /* On the class's owner. Completes a class's sums with their symmetry mates. */
        firn_status (*run)(void *self, const firn_engine *engine, int class_index, firn_sums *sums,
                           firn_error *err);
    } symmetrise_sums;
    /* When the ranks' sums have been added. Fills the maps and the spectra of the classes, or their
     * halves, that this rank owns. */
    firn_delegate make_classes;
    struct {
        void *self;
        /* If not NULL, gets each new map in place of the regularisers, and has finished it by the
         * end of make_classes. Threads may call it for different images at once. */
        firn_status (*run)(void *self, const firn_engine *engine, const firn_iteration *step,
                           const firn_map_request *request, firn_error *err);
    } remake_map;

    const float *const *fsc_masks; /* [class], in place of the engine's solvent mask; or NULL */

    /* A new map goes through the list, and is then centred and flattened. */
    firn_regulariser regularisers[FIRN_MOST_METHODS];
    int regulariser_count;
    bool lowpasses_last; /* the filter of --ini_high follows the list, and does not precede it */
    bool centres;
    double least_centring_px; /* a map that is off by no more stays where it is */
    bool flattens;            /* with the filter below, and with the engine's two further masks */
    firn_map_filter flattening;

    /* ---- Methods change these when they plan the search. ---- */

    firn_sampling_change sampling_change; /* what has just happened to the model's sampling */
    firn_offsets *offsets;                /* NULL for the usual disc */
    firn_search modes; /* the switches of each search; the rest is filled in for each run */
    void (*complete_plan)(firn_search_plan *plan); /* has the last word on each run, if not NULL */
    firn_pose_rules poses;

    /* ---- The stages' own. ---- */

    /* Several classes from one map: all particles go to the first class in a first iteration by
     * correlation, and each is confined to a random class in the iteration that follows. */
    bool single_class, splits_classes;
    bool *searched; /* [half of the model][class] */

    /* Only workers fill these. */
    firn_plane **planes; /* [geometry]; NULL for one without particles */
    int plane_count;
    float *noise_weight;       /* [half][optics group][the images' shell, of the largest count] */
    firn_group_optics *groups; /* [optics group]; see firn_iteration_imaging */
    double *reference_power; /* [half][class][shell]; sure to be there only on the class's owner */

    firn_statistics sums[2]; /* [half] */

    int model_count; /* halves that get a new model: 1 once they are joined */
    float **maps;    /* [half with a model][class]: room for it; NULL for a class that gets none */
    double *ssnr_gain; /* [shell]; NULL unless images are premultiplied */
};

static inline void firn_iteration_add_regulariser(firn_iteration *step, firn_regulariser added)
{
    step->regularisers[step->regulariser_count++] = added;
}

/* Whether the class gets a new map, and this rank makes it. */
static inline bool firn_iteration_makes(const firn_engine *engine, const firn_iteration *step,
                                        int class_index)
{
    return step->maps[class_index] &&
           firn_exchange_owner(engine->exchange, class_index) == engine->team->rank;
}

typedef enum { FIRN_DECIDE, FIRN_PLAN_SEARCH, FIRN_UPDATE } firn_method_entry;

/* Collective. Calls that entry of every method. */
FIRN_NODISCARD firn_status firn_iteration_call_methods(firn_engine *engine, firn_iteration *step,
                                                       firn_method_entry entry, firn_error *err);

/* For workers, once the sizes are known. Makes the planes and the noise weights, and begins the
 * iteration on the device. */
FIRN_NODISCARD firn_status firn_iteration_open(const firn_engine *engine, firn_iteration *step,
                                               firn_error *err);

/* For workers. Valid until the next call. */
firn_imaging firn_iteration_imaging(const firn_engine *engine, firn_iteration *step, int half,
                                    int geometry);

/* Collective. Adds that part of the other workers' sums, [set][class], to those of the rank that
 * `owners` names for each; -1 leaves one out. */
FIRN_NODISCARD firn_status firn_iteration_send_sums(firn_engine *engine, const firn_iteration *step,
                                                    firn_packed_ball ball, const int *owners,
                                                    firn_error *err);

/* Collective. Moves the workers' sums of each class that has weight to its owner's device. */
FIRN_NODISCARD firn_status firn_iteration_add_sums(firn_engine *engine, const firn_iteration *step,
                                                   firn_error *err);

void firn_iteration_release(firn_iteration *step);

#endif
