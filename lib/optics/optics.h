/* The microscope and detector of an optics group: CTF, aberrations and MTF.
 *
 * Frequencies s are in 1/angstrom. Everything here is pure, so threads may share it. */
#ifndef FIRN_OPTICS_OPTICS_H
#define FIRN_OPTICS_OPTICS_H

#include "base/error.h"
#include "optics/ctf_math.h"
#include "optics/image_geometry.h"

enum { FIRN_ZERNIKE_CAPACITY = 64 };

/* Radians, by rising order n and within it by m = -n, -n + 2, ... n. Even terms start at (0, 0),
 * odd ones at (1, -1). The polynomials are unnormalised and take s. */
typedef struct {
    int count;
    double coefficients[FIRN_ZERNIKE_CAPACITY];
} firn_zernike;

/* Linear between its points, constant beyond the ends, and 1 if it has no points. */
typedef struct {
    int count;
    double *per_angstrom; /* rising */
    double *values;       /* positive */
} firn_mtf;

typedef struct {
    const char *name;
    firn_geometry geometry;
    double voltage_kv, spherical_aberration_mm, amplitude_contrast;
    double beam_tilt_x_mrad, beam_tilt_y_mrad;
    firn_zernike even, odd;
    firn_mtf mtf;       /* empty in every group unless the groups name different files */
    bool premultiplied; /* the images are already multiplied by their CTF */
    bool ctf_corrected; /* the images need no CTF correction at all */
} firn_optics_group;

/* What one particle adds to its group's CTF. */
typedef struct {
    double defocus_u_angstrom, defocus_v_angstrom; /* positive is underfocus */
    double defocus_angle_deg;                      /* from +x towards +y, to the axis of u */
    double phase_shift_deg, bfactor_angstrom2, scale;
} firn_defocus;

double firn_wavelength_angstrom(double voltage_kv);

firn_ctf firn_ctf_make(const firn_optics_group *group, const firn_defocus *defocus);

/* The coefficient of |s|^4 in the CTF's phase. */
double firn_ctf_quartic(double voltage_kv, double spherical_aberration_mm);

/* Phases at a frequency that is already magnified. The odd one includes the beam tilt; an observed
 * transform carries exp(+i odd). */
double firn_even_phase_rad(const firn_optics_group *group, double sx, double sy);
double firn_odd_phase_rad(const firn_optics_group *group, double sx, double sy);

/* Adds size |s|^n cos(m alpha), or for m < 0 size |s|^n sin(|m| alpha), as the Zernike terms that
 * sum to it. The list holds the terms of n's parity, and grows to all those of order n. */
void firn_zernike_add_power(firn_zernike *zernike, int n, int m, double size);

/* The size of |s|^2 (s . b) in the odd phase, for a beam tilt b of 1 mrad. */
double firn_coma_per_mrad(const firn_optics_group *group);

/* Leaves the odd phase as it is, but has the beam tilt stand for the terms (3, -1) and (3, 1), as
 * RELION's files do. Does nothing without spherical aberration. */
void firn_coma_move_to_tilt(firn_optics_group *group);

double firn_mtf_value(const firn_mtf *mtf, double per_angstrom);

/* The tables of firn_group_optics: box_px rows of box_px / 2 + 1 pixels, row y holding the
 * frequency firn_frequency(y, box_px). Each is NULL where it would have no effect. */
typedef struct {
    float *even_aberration_rad;
    firn_complex *correction; /* exp(-i odd) times (mean MTF of all groups) / (this group's MTF) */
} firn_optics_tables;

/* Makes the tables of groups[group]. *out is empty on failure. */
FIRN_NODISCARD firn_status firn_optics_tables_create(const firn_optics_group *groups,
                                                     int group_count, int group,
                                                     firn_optics_tables *out, firn_error *err);

void firn_optics_tables_free(firn_optics_tables *tables); /* accepts empty tables */

#endif
