/* The phases are those that RELION draws on Linux from the same seed, and not the counter-based
 * ones of refinement. Another draw moves the B-factor of a small map by several square angstrom,
 * and a local resolution by shells; with this one, both programs report the same figures. */
#include <stdlib.h>

#include "base/log.h"
#include "tools/postprocess/steps.h"
/* The size of rand()'s own state, which makes random_r give the same sequence. */
enum { STATE_WORDS = 32 };

/* One draw for each coefficient that is to change, in the order of the half transform. */
static void draw_phases(struct random_data *generator, int box, int first_shell, float *phases_rad)
{
    for (int row = 0; row < box * box; row++, phases_rad += box / 2 + 1) {
        int kept = firn_row_length(first_shell * first_shell - 1, firn_frequency(row % box, box),
                                   firn_frequency(row / box, box));
        for (int x = kept; x <= box / 2; x++) {
            int32_t draw = 0;
            random_r(generator, &draw);
            phases_rad[x] = (float)(2 * FIRN_PI / RAND_MAX * draw);
        }
    }
}

typedef struct {
    int box, first_shell;
    const float *phases_rad;
} drawn_phases;

/* The draws are phases about the corner of the box. Friedel mates that then disagree count as their
 * mean. */
static void set_phases(const void *context, int y, int z, int count, firn_complex *row)
{
    const drawn_phases *d = context;
    int box = d->box, kept = firn_row_length(d->first_shell * d->first_shell - 1, y, z);
    const float *phases = d->phases_rad + (size_t)firn_phase_row(box, y, z) * (box / 2 + 1);
    for (int x = kept; x < count; x++) {
        int steps = x + y + z;
        float amplitude = sqrtf(row[x].re * row[x].re + row[x].im * row[x].im);
        float phase = box % 2 ? phases[x] - (float)FIRN_PI * (float)steps / (float)box : phases[x];
        row[x] = firn_complex_scaled((firn_complex){cosf(phase), sinf(phase)},
                                     steps % 2 ? -amplitude : amplitude);
    }
}

firn_status firn_post_randomise_phases(const firn_post_job *job, int first_shell,
                                       float *randomised[2], firn_error *err)
{
    int box = job->grid.box_px;
    firn_log_line("  + randomize phases beyond:       %g Angstroms",
                  firn_shell_angstrom(job->grid, first_shell));
    for (int h = 0; h < 2; h++)
        FIRN_TRY(FIRN_ALLOCATE(randomised[h], firn_cube(box), err));
    int32_t state[STATE_WORDS] = {0};
    struct random_data generator = {0};
    initstate_r(job->seed, (char *)state, sizeof state, &generator);
    firn_fourier *fourier = NULL;
    FIRN_TRY(firn_fourier_create(box, 3, &fourier, err));
    for (int h = 0; h < 2; h++) {
        draw_phases(&generator, box, first_shell, randomised[h]);
        firn_fourier_forward(fourier, job->halves[h]);
        firn_fourier_visit(fourier, set_phases, &(drawn_phases){box, first_shell, randomised[h]});
        firn_fourier_inverse(fourier, randomised[h]);
    }
    firn_fourier_free(fourier);
    return FIRN_OK;
}
