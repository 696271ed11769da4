/* Random phases for the half transform of a real image or map. Amplitudes are kept, and Friedel
 * mates stay mates. A coefficient's phase depends only on the key and on its frequency. */
#ifndef FIRN_VOLUME_PHASES_H
#define FIRN_VOLUME_PHASES_H

#include "volume/masking.h"

/* Needs no release. Threads may share it. */
typedef struct {
    int box_px, first_shell;
    firn_draw_key key;
    firn_complex turns[FIRN_PHASE_COUNT];
} firn_scrambler;

/* Coefficients at a radius below first_shell will stay as they are. */
void firn_scrambler_start(int box_px, int first_shell, firn_draw_key key, firn_scrambler *out);

/* row holds x = 0 ... count - 1 at the signed frequencies y and z. */
void firn_scramble_row(const firn_scrambler *scrambler, int y, int z, int count, firn_complex *row);

#endif
