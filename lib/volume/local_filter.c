#include "volume/local_filter.h"

#include "base/alloc.h"
#include "volume/filter.h"
#include "volume/resample.h"

typedef struct {
    const firn_band_task *task;
    firn_fourier *sources[FIRN_BAND_SOURCE_COUNT], *result;
    firn_filter filter; /* room for gains */
    float *values, *powers[FIRN_BAND_SOURCE_COUNT];

    firn_band band;
    firn_fourier *small; /* on the band's grid */
} band_work;

static int64_t cube(int size)
{
    return (int64_t)size * size * size;
}

static void add_band(band_work *w, firn_band_source source, firn_fourier *to)
{
    firn_band_shares(w->task, &w->band, source, w->filter.gains);
    firn_fourier_add(w->sources[source], w->filter.gains, w->band.reach * w->band.reach, to);
}

/* Leaves the band of the source in w->values. */
static void measure_power(band_work *w, firn_band_source source)
{
    float *power = w->powers[source];
    firn_fourier_clear(w->small, firn_fourier_ball(w->small, w->band.reach * w->band.reach));
    add_band(w, source, w->small);
    firn_fourier_inverse(w->small, w->values);
#pragma omp parallel for
    for (int64_t i = 0; i < cube(w->band.size); i++)
        power[i] = w->values[i] * w->values[i];

    int reach = firn_band_window(&w->band, source, w->filter.gains);
    firn_fourier_forward_within(w->small, power,
                                firn_ball_whole((int)fmin(2 * reach + 1, w->band.size), 3));
    firn_fourier_multiply(w->small, w->filter.gains);
    firn_fourier_inverse(w->small, power);
}

static firn_status filter_band(band_work *w, firn_error *err)
{
    int size = w->band.size, last = w->task->last_shell;
    FIRN_TRY(firn_fourier_fit(size, 3, &w->small, err));
    measure_power(w, FIRN_BAND_NOISE);
    measure_power(w, FIRN_BAND_MAP);
    float fudge = (float)w->task->fudge;
#pragma omp parallel for
    for (int64_t i = 0; i < cube(size); i++)
        w->values[i] *=
            firn_band_gain(w->powers[FIRN_BAND_MAP][i], w->powers[FIRN_BAND_NOISE][i], fudge);
    int reach = size / 2 < last ? size / 2 : last;
    firn_fourier_forward_within(w->small, w->values, firn_fourier_ball(w->small, reach * reach));
    firn_fourier_add(w->small, NULL, reach * reach, w->result);
    return FIRN_OK;
}

static firn_status filter(band_work *w, firn_error *err)
{
    const firn_band_task *task = w->task;
    int64_t voxels = cube(firn_largest_band_size(task));
    firn_ball ball = firn_ball_within(task->last_shell * task->last_shell, task->box_px, 3);
    FIRN_TRY(firn_filter_start(task->box_px, 3, &w->filter, err));
    FIRN_TRY(FIRN_ALLOCATE(w->values, (1 + FIRN_BAND_SOURCE_COUNT) * voxels, err));
#pragma omp parallel for
    for (int64_t i = 0; i < cube(task->box_px); i++)
        task->part[i] -= task->map[i];
    for (int source = 0; source < FIRN_BAND_SOURCE_COUNT; source++) {
        w->powers[source] = w->values + (1 + source) * voxels;
        FIRN_TRY(firn_fourier_create(task->box_px, 3, &w->sources[source], err));
        firn_fourier_forward_within(w->sources[source],
                                    source == FIRN_BAND_MAP ? task->map : task->part, ball);
    }
    FIRN_TRY(firn_fourier_create(task->box_px, 3, &w->result, err));
    firn_fourier_clear(w->result, ball);

    w->band = firn_lowest_band(task);
    add_band(w, FIRN_BAND_MAP, w->result);
    while (firn_next_band(task, &w->band))
        FIRN_TRY(filter_band(w, err));
    firn_fourier_inverse(w->result, task->map);
    return FIRN_OK;
}

firn_status firn_map_filter_locally(const firn_band_task *task, firn_error *err)
{
    band_work w = {.task = task};
    firn_status status = filter(&w, err);
    for (int source = 0; source < FIRN_BAND_SOURCE_COUNT; source++)
        firn_fourier_free(w.sources[source]);
    firn_fourier_free(w.result);
    firn_fourier_free(w.small);
    firn_filter_release(&w.filter);
    free(w.values);
    return status;
}
