/* The share of the signal that outlasts an exposure. Valid as both C and CUDA. */
#ifndef FIRN_OPTICS_DOSE_MATH_H
#define FIRN_OPTICS_DOSE_MATH_H

#include "base/math.h"

/* The weight of an image is exp(-dose * rate), with the dose before it in electrons per square
 * angstrom, and this rate at the squared frequency s2. A positive bfactor_per_dose makes it a
 * B-factor. Otherwise it follows the critical exposures of Grant and Grigorieff (2015, eLife 4,
 * e06980), at any voltage. The rate is the same for all images of a tilt series. */
FIRN_MATH float firn_damage_rate(float bfactor_per_dose, float s2_per_angstrom2)
{
    if (bfactor_per_dose > 0)
        return 0.25f * bfactor_per_dose * s2_per_angstrom2;
    if (s2_per_angstrom2 <= 0)
        return 0;
    return 0.5f / (0.245f * powf(s2_per_angstrom2, -1.665f / 2) + 2.81f);
}

FIRN_MATH float firn_dose_weight(float dose_per_angstrom2, float bfactor_per_dose,
                                 float s2_per_angstrom2)
{
    return expf(-dose_per_angstrom2 * firn_damage_rate(bfactor_per_dose, s2_per_angstrom2));
}

#endif
