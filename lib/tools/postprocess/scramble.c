#include "tools/postprocess/scramble.h"

#include <stdlib.h>

#include "fourier/ball.h"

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

firn_status firn_post_scramble(const firn_post_job *job, int first_shell, float *scrambled[2],
                               firn_error *err)
{
    int box = job->grid.box_px;
    for (int h = 0; h < 2; h++)
        FIRN_TRY(FIRN_ALLOCATE(scrambled[h], firn_cube(box), err));
    int32_t state[STATE_WORDS] = {0};
    struct random_data generator = {0};
    initstate_r(job->seed, (char *)state, sizeof state, &generator);
    firn_fourier *fourier = NULL;
    FIRN_TRY(firn_fourier_create(box, 3, &fourier, err));
    for (int h = 0; h < 2; h++) {
        draw_phases(&generator, box, first_shell, scrambled[h]);
        firn_fourier_forward(fourier, job->halves[h]);
        firn_fourier_set_phases(fourier, first_shell, scrambled[h]);
        firn_fourier_inverse(fourier, scrambled[h]);
    }
    firn_fourier_free(fourier);
    return FIRN_OK;
}
