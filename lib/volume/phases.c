#include "volume/phases.h"

typedef struct {
    int box_px, first_shell;
    firn_draw_key key;
    firn_complex turns[FIRN_PHASE_COUNT];
} scrambler;

static void scramble_row(const void *context, int y, int z, int count, firn_complex *row)
{
    const scrambler *s = context;
    int box = s->box_px, kept = firn_row_length(s->first_shell * s->first_shell - 1, y, z);
    philox4x32_ctr_t bits = {{0}};
    for (int x = kept; x < count; x++) {
        if (x == kept || x % FIRN_PHASES_PER_DRAW == 0)
            bits = firn_draw_phases(s->key, box, firn_phase_row(box, y, z), x);
        uint32_t phase = x == 0 || 2 * x == box ? firn_random_phase(s->key, box, x, y, z)
                                                : firn_phase_in(&bits, x);
        row[x] = firn_complex_product(row[x], s->turns[phase]);
    }
}

void firn_fourier_randomise_phases(firn_fourier *fourier, int first_shell, firn_draw_key key)
{
    scrambler s = {.box_px = fourier->box_px, .first_shell = first_shell, .key = key};
    for (int i = 0; i < FIRN_PHASE_COUNT; i++)
        s.turns[i] = firn_phasor(2 * FIRN_PI * i / FIRN_PHASE_COUNT);
    firn_fourier_visit(fourier, scramble_row, &s);
}
