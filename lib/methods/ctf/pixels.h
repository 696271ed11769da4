/* Private to lib/methods/ctf: the Fourier pixels that the fits may use in an optics group's images.
 */
#ifndef FIRN_METHODS_CTF_PIXELS_H
#define FIRN_METHODS_CTF_PIXELS_H

#include "backend/observer.h"
#include "cpu/projector.h"
#include "io/particles/particles.h"

typedef struct {
    int group;
    const firn_optics_group *optics; /* NULL while the list is empty */
    firn_observed_pixels list;
    int32_t *shell; /* by pixel: that of the maps */
    /* The mean phase in each ring, for 1 A of defocus. */
    int ring_count;
    float ring_phase_rad[FIRN_MOST_RINGS];
    void *by_pixel, *by_cell; /* the memory of the arrays */
} firn_group_pixels;

/* Of the shells from 1 to below shell_count, with rings that are fine enough for a change of
 * defocus of range_angstrom. *out starts as {0}, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_group_pixels_list(const firn_particles *particles, int group,
                                                  firn_padded_shape shape, int shell_count,
                                                  double range_angstrom, firn_group_pixels *out,
                                                  firn_error *err);

void firn_group_pixels_release(firn_group_pixels *pixels); /* leaves it {0} */

#endif
