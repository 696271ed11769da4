#include "maps/phases.h"

#include "cpu/volume_transform.h"

enum { PHASES_PER_DRAW = 16 };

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

static uint32_t row_number(int box_px, int y, int z)
{
    return (uint32_t)((z + box_px) % box_px * box_px + (y + box_px) % box_px);
}

static philox4x32_ctr_t draw_phases(const firn_scrambler *s, uint32_t row, int x)
{
    uint32_t draws_per_row = s->box_px / 2 / PHASES_PER_DRAW + 1;
    return firn_random_bits(s->key, row * draws_per_row + x / PHASES_PER_DRAW);
}

static uint32_t phase_in(const philox4x32_ctr_t *bits, int x)
{
    return bits->v[x % PHASES_PER_DRAW / 4] >> (x % 4 * 8) & (FIRN_PHASE_COUNT - 1);
}

/* Where the half transform holds both Friedel mates, they get opposite phases. */
static uint32_t mated_phase(const firn_scrambler *s, int x, int y, int z)
{
    uint32_t row = row_number(s->box_px, y, z), mate = row_number(s->box_px, -y, -z);
    philox4x32_ctr_t bits = draw_phases(s, row < mate ? row : mate, x);
    uint32_t phase = phase_in(&bits, x);
    if (row == mate)
        return phase & FIRN_PHASE_COUNT / 2;
    return row < mate ? phase : -phase % FIRN_PHASE_COUNT;
}

void firn_scramble_row(const firn_scrambler *scrambler, int y, int z, int count, firn_complex *row)
{
    const firn_scrambler *s = scrambler;
    int box = s->box_px, kept = firn_row_length(s->first_shell * s->first_shell - 1, y, z);
    philox4x32_ctr_t bits = {{0}};
    for (int x = kept; x < count; x++) {
        if (x == kept || x % PHASES_PER_DRAW == 0)
            bits = draw_phases(s, row_number(box, y, z), x);
        uint32_t phase = x == 0 || 2 * x == box ? mated_phase(s, x, y, z) : phase_in(&bits, x);
        firn_complex turn = s->turns[phase], value = row[x];
        row[x] = (firn_complex){value.re * turn.re - value.im * turn.im,
                                value.re * turn.im + value.im * turn.re};
    }
}
