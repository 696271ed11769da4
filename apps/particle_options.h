/* Options of the programs that read a particle set. Their arguments have job.particles, a
 * firn_particles_options. */
#ifndef FIRN_APPS_PARTICLE_OPTIONS_H
#define FIRN_APPS_PARTICLE_OPTIONS_H

#include "base/options.h"
#include "io/particles/particles.h"

/* clang-format off */
#define FIRN_OPTICS_OPTIONS(args)                                                                  \
    {.name = "voltage", FIRN_REAL(args, job.particles.voltage_kv), .unit = "kV",                   \
     .range = "(0, inf)", .help = "Acceleration voltage, if the particles' file has none"},        \
    {.name = "cs", FIRN_REAL(args, job.particles.spherical_aberration_mm), .unit = "mm",           \
     .help = "Spherical aberration, likewise"},                                                    \
    {.name = "amplitude_contrast", FIRN_REAL(args, job.particles.amplitude_contrast),              \
     .unit = "share", .range = "[0, 1]", .help = "Amplitude contrast, likewise"},                  \
    {.name = "trust_defocus", FIRN_SWITCH(args, job.particles.trust_defocus),                      \
     .help = "Accept defoci that look like micrometres, or are all negative"}

#define FIRN_HALVES_OPTION(args)                                                                   \
    {.name = "keep_halves", FIRN_SWITCH(args, job.particles.keep_halves),                          \
     .help = "Keep half sets that separate copies of a particle"}
/* clang-format on */

/* Zero is a value like any other for these two. */
static inline void firn_optics_options_resolve(const firn_parsed *parsed,
                                               firn_particles_options *options)
{
    options->has_spherical_aberration = firn_option_given(parsed, "cs");
    options->has_amplitude_contrast = firn_option_given(parsed, "amplitude_contrast");
}

#endif
