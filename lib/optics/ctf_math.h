/* The contrast transfer function at one frequency. Valid as both C and CUDA. */
#ifndef FIRN_OPTICS_CTF_MATH_H
#define FIRN_OPTICS_CTF_MATH_H

#include "base/math.h"

/* One particle's CTF, ready to evaluate at s in 1/angstrom:
 *     chi = xx sx^2 + xy sx sy + yy sy^2 + quartic |s|^4 + phase_rad - even aberration
 *     C   = scale sin(chi) exp(-bfactor |s|^2 / 4) */
typedef struct {
    float xx, xy, yy, quartic;
    float phase_rad; /* phase plate plus asin(amplitude contrast) */
    float bfactor_angstrom2, scale;
} firn_ctf;

/* How a job treats every CTF. */
typedef struct {
    bool enabled; /* otherwise C is 1 */
    bool intact_first_peak, phase_flipped, only_flip_phases;
} firn_ctf_mode;

/* chi */
FIRN_MATH float firn_ctf_phase(const firn_ctf *ctf, float sx, float sy, float even_aberration_rad)
{
    float s2 = sx * sx + sy * sy;
    return ctf->xx * sx * sx + ctf->xy * sx * sy + ctf->yy * sy * sy + ctf->quartic * s2 * s2 +
           ctf->phase_rad - even_aberration_rad;
}

FIRN_MATH float firn_ctf_value(const firn_ctf *ctf, firn_ctf_mode mode, float sx, float sy,
                               float even_aberration_rad)
{
    if (!mode.enabled)
        return 1;
    float s2 = sx * sx + sy * sy;
    float chi = firn_ctf_phase(ctf, sx, sy, even_aberration_rad);
    float value = mode.intact_first_peak && fabsf(chi) < (float)(FIRN_PI / 2) ? 1 : sinf(chi);
    if (mode.only_flip_phases && !mode.phase_flipped)
        return value < 0 ? -ctf->scale : ctf->scale;
    value *= ctf->scale;
    if (ctf->bfactor_angstrom2 != 0)
        value *= expf(-0.25f * ctf->bfactor_angstrom2 * s2);
    if (fabsf(value) < 1e-8f)
        value = value < 0 ? -1e-8f : 1e-8f;
    return mode.phase_flipped ? fabsf(value) : value;
}

#endif
