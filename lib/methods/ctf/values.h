/* A particle's CTF as a vector, and the way between that and the STAR tables. */
#ifndef FIRN_METHODS_CTF_VALUES_H
#define FIRN_METHODS_CTF_VALUES_H

#include "io/particles/particles.h"

/* The CTF's phase is linear in those before FIRN_CTF_TERM_COUNT. */
enum {
    FIRN_CTF_PHASE_DEG,
    FIRN_CTF_DEFOCUS,   /* the mean of u and v, in angstrom */
    FIRN_CTF_ASTIG_COS, /* half of u - v, times the cosine of twice their angle */
    FIRN_CTF_ASTIG_SIN, /* and times its sine */
    FIRN_CTF_CS_MM,
    FIRN_CTF_TERM_COUNT,
    FIRN_CTF_BFACTOR = FIRN_CTF_TERM_COUNT,
    FIRN_CTF_SCALE,
    FIRN_CTF_CHANGE, /* see firn_ctf_input.defocus_change_angstrom */
    FIRN_CTF_VALUE_COUNT,
};

typedef struct {
    double of[FIRN_CTF_VALUE_COUNT];
} firn_ctf_values;

firn_ctf firn_ctf_from_values(const firn_optics_group *group, const firn_ctf_values *values);

/* Fills values, one for each particle, from the table. */
void firn_ctf_values_read(const firn_particles *particles, firn_ctf_values *values);

/* The columns that fits may have changed. */
typedef struct {
    bool phase_shift, defocus, spherical_aberration, envelope;
    bool beam_tilt, odd, even, magnification;
} firn_ctf_columns;

/* Puts values and the particles' optics groups into their document, and renews their CTFs. */
FIRN_NODISCARD firn_status firn_ctf_values_write(const firn_ctf_values *values,
                                                 firn_ctf_columns columns,
                                                 firn_particles *particles, firn_error *err);

#endif
