#include "methods/helix/offsets.h"

/* A step that divides a length must not lose a point from having been rounded in a file. */
#define ROUNDING 1e-5

enum { LOCAL_REACH = 2 };

static int steps_within(double length, double step)
{
    return (int)fmin(floor(length / step * (1 + ROUNDING)), 1 << 28);
}

static firn_axial_grid with_reach(double step, double rise, bool auto_local, int local_reach)
{
    int reach = steps_within(rise / 2, step);
    if (auto_local)
        reach = (int)fmax(1, fmin(local_reach, steps_within(rise / 6, step)));
    return (firn_axial_grid){step, reach};
}

firn_axial_grid firn_axial_grid_for(double rise_angstrom, double offset_step_angstrom,
                                    double wanted_step_angstrom, bool auto_local)
{
    double step = fmin(offset_step_angstrom, rise_angstrom / 3);
    if (wanted_step_angstrom > 0)
        step = fmin(step, wanted_step_angstrom);
    return with_reach(step, rise_angstrom, auto_local, LOCAL_REACH);
}

firn_axial_grid firn_axial_grid_refine(firn_axial_grid grid, double rise_angstrom,
                                       double offset_step_angstrom, bool auto_local)
{
    double step = grid.step_angstrom;
    if (offset_step_angstrom < step * (1 - ROUNDING))
        step = fmin(step / 2, offset_step_angstrom);
    int local_reach =
        grid.step_angstrom > 3 * step ? steps_within(grid.step_angstrom, step) : LOCAL_REACH;
    return with_reach(step, rise_angstrom, auto_local, local_reach);
}

double firn_helix_rot_widening(firn_helix initial, firn_axial_grid grid, double fine_step_deg)
{
    double turn_deg = fabs(initial.twist_deg) * grid.step_angstrom / initial.rise_angstrom;
    return fmax(1, ceil(turn_deg / (6 * fine_step_deg)));
}

firn_status firn_helix_offsets_create(firn_axial_grid along, double range_angstrom,
                                      double step_angstrom, int oversampling, double perturbation,
                                      firn_offsets **out, firn_error *err)
{
    *out = NULL;
    if (!(range_angstrom >= 0 && step_angstrom > 0 && along.step_angstrom > 0 && along.reach >= 0))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the offset range (%g A) must not be negative, and the steps across (%g "
                         "A) and along the filament (%g A) must be positive",
                         range_angstrom, step_angstrom, along.step_angstrom);
    int across = steps_within(range_angstrom, step_angstrom), split = 1 << oversampling;
    if ((2.0 * across + 1) * (2.0 * along.reach + 1) * split * split > FIRN_LARGEST_OFFSET_COUNT)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "steps of %g A across and %g A along the filament give too many offsets "
                         "to search; use a larger --offset_step or --helical_offset_step",
                         step_angstrom, along.step_angstrom);

    firn_offset_lattice rectangle = {
        {along.step_angstrom, step_angstrom}, along.reach, across, INFINITY};
    return firn_offsets_on_lattice(&rectangle, oversampling, perturbation, out, err);
}

firn_offset firn_offset_to_filament(double psi_deg, firn_offset offset)
{
    double c = cos(psi_deg * FIRN_RAD_PER_DEG), s = sin(psi_deg * FIRN_RAD_PER_DEG);
    return (firn_offset){offset.x_angstrom * c - offset.y_angstrom * s,
                         offset.x_angstrom * s + offset.y_angstrom * c};
}

firn_offset firn_offset_to_image(double psi_deg, firn_offset offset)
{
    return firn_offset_to_filament(-psi_deg, offset);
}

firn_offset firn_helix_starting_origin(double psi_deg, firn_offset origin, bool local)
{
    if (local)
        return origin;
    firn_offset across = {0, firn_offset_to_filament(psi_deg, origin).y_angstrom};
    return firn_offset_to_image(psi_deg, across);
}
