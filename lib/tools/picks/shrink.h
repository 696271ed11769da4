/* Small copies of a sample of particles, for the jobs that need no fine detail: firn_shrink. */
#ifndef FIRN_TOOLS_PICKS_SHRINK_H
#define FIRN_TOOLS_PICKS_SHRINK_H

#include "tools/picks/picks.h"
#include "tools/program/program.h"

typedef struct {
    firn_common_args common;
    firn_picks_options picks;
    const char *folder;
    double pixel_angstrom; /* 0 for firn_small_grid's */
    int64_t most_particles;
} firn_shrink_settings;

/* In the optics table: what a typical copy was divided by, to normalise it. */
#define FIRN_SHRINK_DIVISOR_LABEL "firnShrinkDivisor"

extern const firn_command firn_shrink_command;
extern const firn_program firn_shrink_program;

/* The grid on which a particle's shape can be found, and a wrong one told from the right one. It is
 * never finer or wider than the given one. A pixel size of 0 is chosen. */
firn_map_grid firn_small_grid(firn_map_grid given, double diameter_angstrom, double pixel_angstrom);

#endif
