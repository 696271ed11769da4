/* The arguments of firn_star_handler, and what it does with them. */
#ifndef FIRN_APPS_STAR_HANDLER_H
#define FIRN_APPS_STAR_HANDLER_H

#include "apps/program.h"
#include "tools/tables/histogram.h"

typedef struct {
    const char *input, *output, *passthrough, *table_name;
    bool ignore_optics;
    firn_cryosparc_options cryosparc;
    double pixel_angstrom;

    const char *select_label, *text_label, *included, *excluded;
    double lowest, highest;

    bool discard;
    const char *discard_label;
    double discard_deviations, duplicate_angstrom, micrograph_pixel_angstrom;

    const char *compared_path, *compared_labels[3];
    double compared_distance;

    bool combine, split, shuffled;
    const char *unique_label;
    int64_t part_count, part_rows;
    int seed;

    const char *operated_labels[3], *set_value;
    double factor, addend;
    const char *removed_label, *added_label, *added_value, *source_label;

    bool mend_halves;
    double diameter_angstrom;

    bool recentre;
    double centre_px[3];

    const char *histogram_label;
    firn_histogram histogram;

    firn_common_args common;
} firn_star_handler_args;

FIRN_NODISCARD firn_status firn_star_handler_run(void *args, const firn_parsed *parsed,
                                                 firn_team *team, firn_error *err);

#endif
