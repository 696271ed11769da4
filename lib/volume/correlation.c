#include "volume/correlation.h"

#include "volume/mask.h"
#include "volume/phases.h"
#include "volume/shells.h"

#define RANDOMISE_BELOW 0.8

/* The correction starts this many shells after the first with random phases. */
enum { UNCORRECTED_SHELLS = 2 };

struct firn_correlator {
    firn_fourier *transforms[2];
    firn_buffer map;
};

firn_status firn_correlator_create(int box_px, firn_correlator **out, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(*out, 1, err));
    firn_status status = FIRN_OK;
    for (int h = 0; h < 2 && status == FIRN_OK; h++)
        status = firn_fourier_create(box_px, 3, &(*out)->transforms[h], err);
    if (status == FIRN_OK)
        status = firn_buffer_reserve(&(*out)->map, (int64_t)box_px * box_px * box_px, sizeof(float),
                                     err);
    if (status != FIRN_OK) {
        firn_correlator_free(*out);
        *out = NULL;
    }
    return status;
}

void firn_correlator_free(firn_correlator *correlator)
{
    if (!correlator)
        return;
    firn_fourier_free(correlator->transforms[0]);
    firn_fourier_free(correlator->transforms[1]);
    firn_buffer_release(&correlator->map);
    free(correlator);
}

int firn_correlator_box(const firn_correlator *correlator)
{
    return correlator->transforms[0]->box_px;
}

const firn_fourier *firn_correlator_transform(const firn_correlator *correlator, int map)
{
    return correlator->transforms[map];
}

firn_status firn_correlator_run(void *correlator, const firn_fsc_task *task, double *fsc,
                                firn_error *err)
{
    (void)err;
    const firn_correlator *c = correlator;
    int box = firn_correlator_box(c),
        radius = (int)firn_least(task->last_shell, box / 2) + FIRN_MARGIN_SHELLS;
    for (int h = 0; h < 2; h++) {
        firn_fourier *transform = c->transforms[h];
        const float *map = task->maps[h];
        if (task->first_random_shell > 0) { /* the unmasked task has left the map's transform */
            firn_draw_key key = task->key;
            key.item = h;
            firn_fourier_randomise_phases(transform, task->first_random_shell, key);
            firn_fourier_inverse(transform, c->map.memory);
            map = c->map.memory;
        }
        if (task->mask) {
            firn_mask_multiply(task->mask, (int64_t)box * box * box, map, c->map.memory);
            map = c->map.memory;
        }
        firn_fourier_forward_within(transform, map, firn_fourier_ball(transform, radius * radius));
    }
    firn_fourier_correlate(c->transforms[0], c->transforms[1], task->last_shell, fsc);
    return FIRN_OK;
}

firn_status firn_correlate_maps(firn_correlator *correlator, const float *const maps[2],
                                const float *mask, int last_shell, double *fsc, firn_error *err)
{
    firn_fsc_task task = {.maps = {maps[0], maps[1]}, .mask = mask, .last_shell = last_shell};
    return firn_correlator_run(correlator, &task, fsc, err);
}

/* last_shell + 1 if there is none. */
static int first_noisy_shell(const double *fsc, int last_shell)
{
    int shell = 1;
    while (shell <= last_shell && fsc[shell] >= RANDOMISE_BELOW)
        shell++;
    return shell;
}

static firn_status correct(firn_fsc_function *correlate, void *context, int nyquist,
                           firn_fsc_task masked, double *spare, double *fsc, firn_error *err)
{
    int last_shell = masked.last_shell;
    double *noise = spare, *whole = spare;
    firn_fsc_task plain = masked, scrambled = masked;
    plain.mask = NULL;
    FIRN_TRY(correlate(context, &plain, fsc, err));
    int first_shell = first_noisy_shell(fsc, last_shell);
    if (first_shell > last_shell && last_shell < nyquist) {
        plain.last_shell = nyquist;
        FIRN_TRY(correlate(context, &plain, whole, err));
        first_shell = first_noisy_shell(whole, nyquist);
    }
    if (first_shell > nyquist)
        return FIRN_OK;
    scrambled.first_random_shell = first_shell;
    if (first_shell + UNCORRECTED_SHELLS <= last_shell)
        FIRN_TRY(correlate(context, &scrambled, noise, err));
    FIRN_TRY(correlate(context, &masked, fsc, err));
    for (int j = first_shell + UNCORRECTED_SHELLS; j <= last_shell; j++)
        fsc[j] = fsc[j] > noise[j] && noise[j] < 1 ? (fsc[j] - noise[j]) / (1 - noise[j]) : 0;
    return FIRN_OK;
}

firn_status firn_fsc_correct_for_mask(firn_fsc_function *correlate, void *context, int box_px,
                                      firn_fsc_task masked, double *fsc, firn_error *err)
{
    double *spare = NULL;
    FIRN_TRY(FIRN_ALLOCATE(spare, box_px / 2 + 1, err));
    masked.last_shell = (int)firn_least(masked.last_shell, box_px / 2);
    firn_status status = correct(correlate, context, box_px / 2, masked, spare, fsc, err);
    free(spare);
    return status;
}
