/* The steps of a search grid, its offsets, and the perturbation that displaces it all.
 *
 * The perturbation is one number, in units of the coarse steps. Priors ignore it. */
#ifndef FIRN_GEOMETRY_GRID_H
#define FIRN_GEOMETRY_GRID_H

#include "base/error.h"
#include "geometry/orientation_math.h"

/* The nominal angular step, 60 / 2^order. */
double firn_healpix_step_deg(int healpix_order);

/* How many in-plane angles a positive step gives; angle i is i * 360 / count. */
int firn_psi_count(double psi_step_deg);

/* The next iteration's perturbation, within +-factor (--perturb). uniform is between 0 and 1. */
double firn_perturbation_next(double perturbation, double factor, double uniform);

/* Turned by Euler angles that are all perturbation * step; with FIRN_IN_PLANE, by psi alone. */
firn_orientation_grid firn_orientation_grid_for(int healpix_order, int psi_count, int oversampling,
                                                double perturbation);

typedef struct {
    double x_angstrom, y_angstrom;
} firn_offset;

/* A disc of offsets around a particle's rounded origin, in order of x and then of y. Immutable. */
typedef struct {
    int count;
    int children;        /* 4^oversampling */
    firn_offset *plain;  /* [count], unperturbed: where the prior is evaluated */
    firn_offset *coarse; /* [count], perturbed */
    firn_offset *fine;   /* [count][children], perturbed */
} firn_offsets;

/* A range of 0 gives the single offset (0, 0). A step that is not positive, or a disc with an
 * absurd number of points, is an error. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_offsets_create(double range_angstrom, double step_angstrom,
                                               int oversampling, double perturbation,
                                               firn_offsets **out, firn_error *err);

/* Fine offsets; far beyond any search that could finish. */
#define FIRN_LARGEST_OFFSET_COUNT 1.6e7

/* The points up to so many steps from the origin along x and y, as far as they are within range. */
typedef struct {
    firn_offset step;
    int reach_x, reach_y;
    double range_angstrom;
} firn_offset_lattice;

/* The same for any lattice whose steps and size the caller has checked. */
FIRN_NODISCARD firn_status firn_offsets_on_lattice(const firn_offset_lattice *lattice,
                                                   int oversampling, double perturbation,
                                                   firn_offsets **out, firn_error *err);

void firn_offsets_free(firn_offsets *offsets); /* accepts NULL */

#endif
