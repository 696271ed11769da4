/* Random phases for the half transform of a real image or map. Amplitudes are kept, and Friedel
 * mates stay mates. A coefficient's phase depends only on the key and on its frequency. */
#ifndef FIRN_VOLUME_PHASES_H
#define FIRN_VOLUME_PHASES_H

#include "fourier/fourier.h"
#include "volume/masking.h"

/* Coefficients at a radius below first_shell stay as they are. */
void firn_fourier_randomise_phases(firn_fourier *fourier, int first_shell, firn_draw_key key);

#endif
