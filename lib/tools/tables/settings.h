/* What firn_star_handler and firn_particle_symmetry_expand are asked to do. */
#ifndef FIRN_TOOLS_TABLES_SETTINGS_H
#define FIRN_TOOLS_TABLES_SETTINGS_H

#include "tools/program/program.h"
#include "tools/tables/operations.h"

typedef struct {
    firn_common_args common;
    const char *input, *output, *passthrough;
    firn_table_options reading;

    const char *select_label, *text_label, *included, *excluded;
    double lowest, highest;

    bool discard;
    const char *discard_label;
    double discard_deviations, duplicate_angstrom, micrograph_pixel_angstrom;

    const char *compared_path, *compared_labels[3];
    double compared_distance;

    bool combine, split;
    const char *unique_label;
    firn_split parts;

    const char *operated_labels[3], *set_value;
    double factor, addend;
    const char *removed_label, *added_label, *added_value, *source_label;

    bool mend_halves;
    double diameter_angstrom;

    bool recentre;
    firn_vector centre_px;

    const char *histogram_label;
    firn_histogram histogram;

} firn_star_handler_args;

extern const firn_program firn_star_handler_program;

typedef struct {
    firn_common_args common;
    const char *input, *output, *symmetry;
    firn_table_options reading;
    bool helix;
    double twist_deg, rise_angstrom, fraction_range;
    int subunit_count, fraction_count;
} firn_expand_args;

extern const firn_program firn_particle_symmetry_expand_program;

#endif
