/* Shorthand for the table of a program's options, and the rows that several programs share. The
 * file of the table defines SETTINGS as the type that it fills. */
#ifndef FIRN_TOOLS_PROGRAM_OPTIONS_H
#define FIRN_TOOLS_PROGRAM_OPTIONS_H

#include "tools/program/program.h"

#define SWITCH(field) FIRN_SWITCH(SETTINGS, field)
#define INTEGER(field) FIRN_INTEGER(SETTINGS, field)
#define INTEGER64(field) FIRN_INTEGER64(SETTINGS, field)
#define REAL(field) FIRN_REAL(SETTINGS, field)
#define TEXT(field) FIRN_TEXT(SETTINGS, field)
#define PATH(field) FIRN_PATH(SETTINGS, field)
#define CHOICE(field) FIRN_CHOICE(SETTINGS, field)

/* clang-format off */
/* The last rows of a program's table. */
#define FIRN_COMMON_OPTIONS                                                                        \
    {.section = "Running"},                                                                        \
    {.name = "j", INTEGER(common.thread_count), .unit = "threads",                                 \
     .default_help = "the cores, shared among a host's ranks", .range = "[1, 4096]",               \
     .help = "Threads of each process"},                                                           \
    {.name = "pipeline_control", PATH(common.pipeline_control), .unit = "folder/",                 \
     .help = "Where RELION's pipeline looks for the exit marker, and leaves a request to abort"}

/* The same for a program with an MPI twin. */
#define FIRN_TEAM_OPTIONS                                                                          \
    FIRN_COMMON_OPTIONS,                                                                           \
    {.name = "rank_timeout", REAL(common.rank_timeout_s), .unit = "seconds",                       \
     .default_text = "120", .range = "[1, inf)",                                                   \
     .help = "End the job if an MPI rank shows no sign of life for this long"}

/* For settings that have `particles`, a firn_particles_options. */
#define FIRN_OPTICS_OPTIONS FIRN_OPTICS_OPTIONS_OF(particles)
#define FIRN_OPTICS_OPTIONS_OF(loading)                                                            \
    {.name = "voltage", REAL(loading.voltage_kv), .unit = "kV",                                    \
     .range = "(0, inf)", .help = "Acceleration voltage, if the particles' file has none"},        \
    {.name = "cs", REAL(loading.spherical_aberration_mm), .unit = "mm",                            \
     .help = "Spherical aberration, likewise"},                                                    \
    {.name = "amplitude_contrast", REAL(loading.amplitude_contrast),                               \
     .unit = "share", .range = "[0, 1]", .help = "Amplitude contrast, likewise"},                  \
    {.name = "trust_defocus", SWITCH(loading.trust_defocus),                                       \
     .help = "Accept defoci that look like micrometres, or are all negative"}

#define FIRN_HALVES_OPTION                                                                         \
    {.name = "keep_halves", SWITCH(particles.keep_halves),                                         \
     .help = "Keep half sets that separate copies of a particle"}
/* clang-format on */

#endif
