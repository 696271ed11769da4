#include "volume/phases.h"

#include "fourier/ball.h"

void firn_scrambler_start(int box_px, int first_shell, firn_draw_key key, firn_scrambler *out)
{
    out->box_px = box_px;
    out->first_shell = first_shell;
    out->key = key;
    for (int i = 0; i < FIRN_PHASE_COUNT; i++) {
        double angle = 2 * FIRN_PI * i / FIRN_PHASE_COUNT;
        out->turns[i] = (firn_complex){(float)cos(angle), (float)sin(angle)};
    }
}

void firn_scramble_row(const firn_scrambler *scrambler, int y, int z, int count, firn_complex *row)
{
    const firn_scrambler *s = scrambler;
    int box = s->box_px, kept = firn_row_length(s->first_shell * s->first_shell - 1, y, z);
    philox4x32_ctr_t bits = {{0}};
    for (int x = kept; x < count; x++) {
        if (x == kept || x % FIRN_PHASES_PER_DRAW == 0)
            bits = firn_draw_phases(s->key, box, firn_phase_row(box, y, z), x);
        uint32_t phase = x == 0 || 2 * x == box ? firn_random_phase(s->key, box, x, y, z)
                                                : firn_phase_in(&bits, x);
        firn_complex turn = s->turns[phase], value = row[x];
        row[x] = (firn_complex){value.re * turn.re - value.im * turn.im,
                                value.re * turn.im + value.im * turn.re};
    }
}
