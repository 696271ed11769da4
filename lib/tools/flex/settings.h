/* firn_flex_analyse: the main motions of a multi-body refinement's bodies. */
#ifndef FIRN_TOOLS_FLEX_SETTINGS_H
#define FIRN_TOOLS_FLEX_SETTINGS_H

#include "tools/program/program.h"

/* RELION's value for a limit that is not given. */
#define FIRN_NO_SCORE_LIMIT 99999

typedef struct {
    firn_common_args common;
    const char *data_path, *model_path, *bodies_path, *output_root;
    bool analyses, makes_maps, writes_scores;
    int movie_count; /* not positive: enough for the share below */
    double variance_share;
    int frame_count, bin_count;
    int selected_component; /* from 1; not positive for none */
    double least_score, greatest_score;
} firn_flex_settings;

extern const firn_program firn_flex_analyse_program;

#endif
