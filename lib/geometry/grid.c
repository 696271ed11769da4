#include "geometry/grid.h"

#include <assert.h>
#include <stdlib.h>

/* RELION's allowance, which keeps points on the rim inside the disc. */
#define RIM_ALLOWANCE_ANGSTROM2 0.001

double firn_healpix_step_deg(int healpix_order)
{
    return ldexp(60, -healpix_order);
}

int firn_psi_count(double psi_step_deg)
{
    /* A step that divides 360 must not gain an angle from having been rounded to six decimals. */
    double count = 360 / psi_step_deg, nearest = round(count);
    if (nearest >= 1 && fabs(360 / nearest - psi_step_deg) <= 5.01e-7)
        count = nearest;
    return (int)fmin(ceil(count), 1 << 30);
}

double firn_perturbation_next(double perturbation, double factor, double uniform)
{
    if (factor <= 0)
        return 0;
    return remainder(perturbation + factor * (0.5 + 0.5 * uniform), 2 * factor);
}

firn_orientation_grid firn_orientation_grid_for(int healpix_order, int psi_count, int oversampling,
                                                double perturbation)
{
    double angle_deg = perturbation * firn_healpix_step_deg(healpix_order);
    firn_euler turn = {angle_deg, angle_deg, angle_deg};
    if (healpix_order == FIRN_IN_PLANE)
        turn = (firn_euler){.psi_deg = perturbation * 360 / psi_count};
    return (firn_orientation_grid){healpix_order, psi_count, oversampling,
                                   firn_euler_to_matrix(turn)};
}

/* Counts the points of a lattice, and lists them if points is not NULL. */
static int list_points(const firn_offset_lattice *lattice, firn_offset *points)
{
    double range = lattice->range_angstrom;
    int count = 0;
    for (int i = -lattice->reach_x; i <= lattice->reach_x; i++) {
        for (int l = -lattice->reach_y; l <= lattice->reach_y; l++) {
            double x = i * lattice->step.x_angstrom, y = l * lattice->step.y_angstrom;
            if (x * x + y * y >= range * range + RIM_ALLOWANCE_ANGSTROM2)
                continue;
            if (points)
                points[count] = (firn_offset){x, y};
            count++;
        }
    }
    return count;
}

static void displace(firn_offsets *offsets, firn_offset step, int split, double perturbation)
{
    firn_offset *child = offsets->fine;
    for (int i = 0; i < offsets->count; i++) {
        double x = offsets->plain[i].x_angstrom + perturbation * step.x_angstrom;
        double y = offsets->plain[i].y_angstrom + perturbation * step.y_angstrom;
        offsets->coarse[i] = (firn_offset){x, y};
        for (int column = 0; column < split; column++)
            for (int row = 0; row < split; row++)
                *child++ = (firn_offset){x + ((column + 0.5) / split - 0.5) * step.x_angstrom,
                                         y + ((row + 0.5) / split - 0.5) * step.y_angstrom};
    }
}

firn_status firn_offsets_on_lattice(const firn_offset_lattice *lattice, int oversampling,
                                    double perturbation, firn_offsets **out, firn_error *err)
{
    int count = list_points(lattice, NULL), split = 1 << oversampling;
    size_t point_count = (size_t)count * (size_t)(2 + split * split);
    assert(count > 0);
    *out = malloc(sizeof **out + point_count * sizeof(firn_offset));
    if (!*out)
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory listing %d offsets", count);
    firn_offset *points = (firn_offset *)(*out + 1);
    **out = (firn_offsets){count, split * split, points, points + count, points + 2L * count};
    list_points(lattice, points);
    displace(*out, lattice->step, split, perturbation);
    return FIRN_OK;
}

firn_status firn_offsets_create(double range_angstrom, double step_angstrom, int oversampling,
                                double perturbation, firn_offsets **out, firn_error *err)
{
    assert(oversampling >= 0);
    *out = NULL;
    if (!(range_angstrom >= 0 && step_angstrom > 0 && isfinite(step_angstrom)))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the offset range (%g A) must not be negative, and the offset step (%g A) "
                         "must be positive",
                         range_angstrom, step_angstrom);
    double reach = ceil(range_angstrom / step_angstrom), side = ldexp(2 * reach + 1, oversampling);
    if (side * side > FIRN_LARGEST_OFFSET_COUNT)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "an offset range of %g A in steps of %g A, at oversampling %d, has too "
                         "many offsets to search; use a larger step or a smaller range",
                         range_angstrom, step_angstrom, oversampling);
    firn_offset_lattice disc = {
        {step_angstrom, step_angstrom}, (int)reach, (int)reach, range_angstrom};
    return firn_offsets_on_lattice(&disc, oversampling, perturbation, out, err);
}

void firn_offsets_free(firn_offsets *offsets)
{
    free(offsets);
}
