/* Choosing particles by their class, their probability or a component: firn_select. */
#ifndef FIRN_TOOLS_SELECT_SELECT_H
#define FIRN_TOOLS_SELECT_SELECT_H

#include "tools/program/program.h"
#include "tools/select/quality.h"

/* A particle must pass every test that is asked for. */
typedef struct {
    const char *input;      /* see firn_classification_find */
    const char *output;     /* a STAR file; NULL to write none */
    const char *output_map; /* gets the largest kept class; may be NULL */

    const char *classes; /* as "6,7,11-13"; may be NULL */
    bool automatic;
    double least_score;
    bool largest; /* only the largest of those classes */

    double least_probability; /* 0 for no test */
    int component;            /* from 1; 0 for no test */
    double low, high;         /* its range */
} firn_select_options;

typedef struct {
    int64_t particle_count, kept_count;
    /* The classes, if any test looks at them. Only an automatic selection gives them scores. */
    int class_count;
    firn_class_quality *classes;
    bool *kept;
    int largest_kept; /* an index */
} firn_selection_outcome;

/* Logs a table of the classes. Keeping nothing is FIRN_BAD_INPUT, and the outcome then still has
 * the scores. Release it in any case. */
FIRN_NODISCARD firn_status firn_select_particles(const firn_select_options *selection,
                                                 firn_selection_outcome *outcome, firn_error *err);

void firn_selection_outcome_release(firn_selection_outcome *outcome);

/* ---- The program ---- */

typedef struct {
    firn_common_args common;
    firn_select_options selection;
    firn_selection_outcome *outcome; /* optional: preset by a caller who wants it and releases it */
} firn_select_args;

extern const firn_command firn_select_command;
extern const firn_program firn_select_program;

#endif
