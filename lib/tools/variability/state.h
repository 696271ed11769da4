/* Private to lib/tools/variability: a running job, and its steps. None of them is collective. */
#ifndef FIRN_TOOLS_VARIABILITY_STATE_H
#define FIRN_TOOLS_VARIABILITY_STATE_H

#include "methods/variability/components.h"
#include "methods/variability/series.h"
#include "report/job.h"
#include "tools/variability/settings.h"

/* Sought besides those that are asked for. The last of those then converge sooner, and both halves
 * find them also if they rank them differently. */
enum { FIRN_SPARE_COMPONENTS = 2 };

typedef struct {
    const firn_variability_job *job;
    firn_pool pool;

    char *refined_map_path;          /* NULL if the refinement's files are not there */
    firn_symmetry *refined_symmetry; /* likewise */
    bool phase_flipped;

    firn_dataset data;
    firn_assignment *poses;
    firn_symmetry *symmetry;
    firn_population population;
    float *given_mask; /* of the model's box; NULL without --mask */
    double diameter_angstrom;
    firn_map_origin origin;

    firn_aligned set;
    firn_mean mean;
    firn_components found;
    firn_map_series series;

    /* The leader's. */
    double frame_coordinates[FIRN_MOST_COMPONENTS][FIRN_MOST_FRAMES];
    firn_text identity;       /* of the inputs and settings, for checkpoints */
    int saved_iteration;      /* 0 without a checkpoint */
    double next_checkpoint_s; /* none is written before */
    firn_job page;
    firn_text component_cards, viewer_cards, variance_card; /* parts of the page */
    double clock_s;                                         /* up to here the time is on the page */
} firn_variability;

static inline int firn_variability_repeat_count(const firn_variability *v)
{
    int count = 0;
    for (int j = 0; j < v->job->component_count; j++)
        count += v->found.evidence[j].repeats;
    return count;
}

static inline double firn_variability_resolution(const firn_variability *v, int shell)
{
    return v->data.box_px * v->data.pixel_angstrom / shell;
}

/* Of its column in ROOT_data.star. */
static inline firn_phrase firn_component_label(int component)
{
    firn_phrase label;
    snprintf(label.text, sizeof label.text, "firnComponent%d", component + 1);
    return label;
}

/* ---- refinement.c ---- */

/* Completes the options from the files beside the particles. */
FIRN_NODISCARD firn_status firn_variability_ask_refinement(firn_variability *v, firn_error *err);

/* ---- views.c ---- */

/* Spreads the poses over the symmetry of the refinement, and warns of gaps that remain. */
FIRN_NODISCARD firn_status firn_variability_check_views(firn_variability *v, firn_error *err);

/* ---- input.c ---- */

/* Gives v's job the particles and the tomograms of its optimisation set, if it has one. */
FIRN_NODISCARD firn_status firn_variability_find_inputs(firn_variability *v,
                                                        firn_variability_job *job, firn_error *err);

/* Fills in everything up to the origin. */
FIRN_NODISCARD firn_status firn_variability_read(firn_variability *v, firn_error *err);

/* ---- checkpoint.c, for the leader ---- */

/* Makes v->identity. With --resume and a checkpoint, it also fills maps, as firn_components has
 * them, and sets v->saved_iteration. */
FIRN_NODISCARD firn_status firn_variability_take_up(firn_variability *v, float *maps,
                                                    firn_error *err);

/* Saves as often as takes a small part of the time. */
FIRN_NODISCARD firn_status firn_variability_save(firn_variability *v, int iteration,
                                                 const float *maps, firn_error *err);

void firn_variability_remove_checkpoint(firn_variability *v);

/* ---- output.c, for the leader ---- */

/* Of v->series. */
FIRN_NODISCARD firn_status firn_variability_write_series(firn_variability *v, int component,
                                                         firn_error *err);

/* The mean, the components, the variance and its mask. */
FIRN_NODISCARD firn_status firn_variability_write_maps(firn_variability *v, firn_error *err);

/* ROOT_data.star comes last. */
FIRN_NODISCARD firn_status firn_variability_write_tables(firn_variability *v, firn_error *err);

/* ---- page.c, for the leader ---- */

/* Of v->series. */
FIRN_NODISCARD firn_status firn_variability_draw_series(firn_variability *v, int component,
                                                        firn_error *err);

/* Of maps of the model's box; mask may be NULL. */
FIRN_NODISCARD firn_status firn_variability_draw_variance(firn_variability *v,
                                                          const float *deviation, const float *mask,
                                                          firn_error *err);

/* Puts the page's parts together, once the tables are written. */
FIRN_NODISCARD firn_status firn_variability_draw_results(firn_variability *v, firn_error *err);

/* A page that cannot be written is only a warning. */
void firn_variability_publish(firn_variability *v);

#endif
