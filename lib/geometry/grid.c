#include "geometry/grid.h"

#include <assert.h>
#include <stdlib.h>

#include "geometry/rotation.h"

/* RELION's allowance, which keeps points on the rim inside the disc. */
#define RIM_ALLOWANCE_ANGSTROM2 0.001

/* Fine offsets; far beyond any search that could finish. */
#define LARGEST_OFFSET_COUNT 1.6e7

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

/* Counts the points of the disc, and lists them if points is not NULL. */
static int list_disc(double range, double step, firn_offset *points)
{
    int reach = (int)ceil(range / step), count = 0;
    for (int i = -reach; i <= reach; i++) {
        for (int l = -reach; l <= reach; l++) {
            double x = i * step, y = l * step;
            if (x * x + y * y >= range * range + RIM_ALLOWANCE_ANGSTROM2)
                continue;
            if (points)
                points[count] = (firn_offset){x, y};
            count++;
        }
    }
    return count;
}

static void displace(firn_offsets *offsets, double step, int split, double perturbation)
{
    firn_offset *child = offsets->fine;
    for (int i = 0; i < offsets->count; i++) {
        double x = offsets->plain[i].x_angstrom + perturbation * step;
        double y = offsets->plain[i].y_angstrom + perturbation * step;
        offsets->coarse[i] = (firn_offset){x, y};
        for (int column = 0; column < split; column++)
            for (int row = 0; row < split; row++)
                *child++ = (firn_offset){x + ((column + 0.5) / split - 0.5) * step,
                                         y + ((row + 0.5) / split - 0.5) * step};
    }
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
    double side = ldexp(2 * ceil(range_angstrom / step_angstrom) + 1, oversampling);
    if (side * side > LARGEST_OFFSET_COUNT)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "an offset range of %g A in steps of %g A, at oversampling %d, has too "
                         "many offsets to search; use a larger step or a smaller range",
                         range_angstrom, step_angstrom, oversampling);

    int count = list_disc(range_angstrom, step_angstrom, NULL), split = 1 << oversampling;
    assert(count > 0);
    firn_offsets *offsets = malloc(sizeof *offsets);
    firn_offset *points = calloc((size_t)count * (size_t)(2 + split * split), sizeof *points);
    if (!offsets || !points) {
        free(offsets);
        free(points);
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory listing %d offsets", count);
    }
    *offsets = (firn_offsets){count, split * split, points, points + count, points + 2 * count};
    list_disc(range_angstrom, step_angstrom, offsets->plain);
    displace(offsets, step_angstrom, split, perturbation);
    *out = offsets;
    return FIRN_OK;
}

void firn_offsets_free(firn_offsets *offsets)
{
    if (offsets)
        free(offsets->plain);
    free(offsets);
}
