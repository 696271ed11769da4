/* The rows of options that the programs which take picks share. Their settings have `picks`. */
#ifndef FIRN_TOOLS_PICKS_OPTIONS_H
#define FIRN_TOOLS_PICKS_OPTIONS_H

#include "tools/program/options.h"

/* clang-format off */
#define FIRN_PICKS_OPTIONS                                                                         \
    {.name = "i", PATH(picks.path), .required = true, .unit = "STAR",                              \
     .help = "Extracted particles, with the protein white"},                                       \
    {.name = "o", TEXT(folder), .required = true, .unit = "folder",                                \
     .help = "Where the results go; it is created if missing"},                                    \
    {.name = "particle_diameter", REAL(picks.diameter_angstrom), .required = true,                 \
     .unit = "angstrom", .range = "(0, inf)",                                                      \
     .help = "A little more than the particle's longest extent"}

#define FIRN_PICKS_REMEDIES                                                                        \
    {.section = "Imperfect input"},                                                                \
    {.name = "skip_bad_images", SWITCH(picks.skips_bad_images),                                    \
     .help = "Leave out images that are not finite, are constant or have an extreme outlier, and " \
             "list them in skipped.star"},                                                         \
    {.name = "angpix", REAL(picks.particles.pixel_angstrom), .unit = "angstrom",                   \
     .range = "(0, inf)", .help = "Pixel size, if the particles' file has none"},                  \
    FIRN_OPTICS_OPTIONS_OF(picks.particles)
/* clang-format on */

#endif
