/* The part of helix.h that is about transforms. */
#include "methods/helix/helix.h"

#include <string.h>

#include "base/number.h"

#define BAND_EDGE_PX 2.0f

/* A map that the screw (R, t) leaves unchanged has F(k) = F(R k) exp(2 pi i k . t). */
void firn_helix_screws(firn_helix helix, int asu_count, double pixel_angstrom, firn_screw *screws)
{
    for (int j = -((asu_count - 1) / 2); j <= asu_count / 2; j++)
        if (j != 0)
            *screws++ = (firn_screw){
                firn_axis_rotation((firn_vector){0, 0, 1}, j * helix.twist_deg * FIRN_RAD_PER_DEG),
                j * helix.rise_angstrom / pixel_angstrom};
}

/* Reads a positive number, and moves on to the next one, or to NULL after the last. */
static bool take_resolution(const char **text, double *angstrom)
{
    if (!*text)
        return false;
    const char *start = *text + strspn(*text, " "), *comma = strchr(start, ',');
    size_t length = comma ? (size_t)(comma - start) : strlen(start);
    while (length > 0 && start[length - 1] == ' ')
        length--;
    *text = comma ? comma + 1 : NULL;
    return firn_parse_real(start, length, angstrom) && *angstrom > 0;
}

firn_status firn_helix_axial_gains(const char *excluded_angstrom, firn_volume_grid grid,
                                   double pixel_angstrom, float *gains, firn_error *err)
{
    double side_angstrom = grid.box_px * pixel_angstrom;
    for (int z = 0; z <= grid.reach; z++)
        gains[z] = 1;
    const char *rest = excluded_angstrom && *excluded_angstrom ? excluded_angstrom : NULL;
    while (rest) {
        double coarse = 0, fine = 0;
        if (!take_resolution(&rest, &coarse) || !take_resolution(&rest, &fine) || coarse < fine)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--helical_exclude_resols '%s' must be pairs of resolutions in "
                             "angstrom, the larger first, as in 50,40,5,4.5",
                             excluded_angstrom);
        for (int z = 0; z <= grid.reach; z++) {
            double shell = round((double)z / grid.padding);
            double outside =
                fmax(ceil(side_angstrom / coarse) - shell, shell - floor(side_angstrom / fine));
            gains[z] *= 1 - firn_soft_step((float)outside, -BAND_EDGE_PX / 2, BAND_EDGE_PX);
        }
    }
    return FIRN_OK;
}
