#include "methods/variability/series.h"

#include <string.h>

#include "volume/reconstruction/sums.h"

/* The mean is taken out of the images, and put back into the maps, so sums need no padding. */
enum { PADDING = 1 };

typedef struct {
    float coordinate;
    int64_t place;
} ranked;

typedef struct {
    firn_aligned *set;
    const firn_population *population;
    const firn_mean *mean;
    firn_map_series *series;
    firn_pool pool;
    ranked *order;
    float *coefficients;
    firn_target_share *shares;
} making;

static int compare_ranked(const void *a, const void *b)
{
    const ranked *left = a, *right = b;
    if (left->coordinate != right->coordinate)
        return left->coordinate < right->coordinate ? -1 : 1;
    return (left->place > right->place) - (left->place < right->place);
}

static firn_status allocate(making *m, firn_error *err)
{
    firn_map_series *series = m->series;
    int64_t count = m->population->subset.count;
    FIRN_TRY(FIRN_TAKE(&m->pool, m->order, count, err));
    FIRN_TRY(FIRN_TAKE(&m->pool, m->coefficients, count * FIRN_TERMS_WITH_MEAN, err));
    FIRN_TRY(FIRN_TAKE(&m->pool, m->shares, count * series->count, err));
    if (!series->maps)
        FIRN_TRY(FIRN_ALLOCATE(series->maps, series->count * m->set->voxel_count, err));
    return firn_volumes_reserve(&series->work,
                                firn_aligned_grid(m->set, PADDING, m->population->last_shell),
                                series->count, sizeof(firn_complex), err);
}

static void share_particles(const making *m, const float *coordinates, int stride)
{
    firn_map_series *series = m->series;
    int64_t count = m->population->subset.count;
    double weights[FIRN_MOST_FRAMES] = {0}, sums[FIRN_MOST_FRAMES] = {0};
    for (int64_t i = 0; i < count; i++)
        m->order[i] = (ranked){coordinates[i * stride], i};
    qsort(m->order, (size_t)count, sizeof *m->order, compare_ranked);
    for (int64_t rank = 0; rank < count; rank++) {
        int64_t i = m->order[rank].place;
        float scale = m->mean->scales[i];
        m->coefficients[i * FIRN_TERMS_WITH_MEAN + FIRN_TERM_IMAGE] = 1;
        m->coefficients[i * FIRN_TERMS_WITH_MEAN + FIRN_TERM_MEAN] = -scale;
        double position = ((double)rank + 0.5) / (double)count * series->count - 0.5;
        position = fmin(fmax(position, 0), series->count - 1);
        for (int frame = (int)position; frame <= (int)ceil(position); frame++) {
            float share = (float)(1 - fabs(position - frame));
            m->shares[i * series->count + frame] =
                (firn_target_share){share * scale, share * scale * scale};
            weights[frame] += share;
            sums[frame] += share * m->order[rank].coordinate;
        }
    }
    for (int frame = 0; frame < series->count; frame++)
        series->coordinates[frame] = weights[frame] > 0 ? sums[frame] / weights[frame] : 0;
}

static firn_status make_frame(void *context, int frame, firn_padded *padded, firn_error *err)
{
    const making *m = context;
    const firn_map_series *series = m->series;
    int shell_count = m->set->shell_count, last = m->population->last_shell;
    double weights[shell_count];
    float prior[shell_count], *map = series->maps + frame * m->set->voxel_count;
    FIRN_TRY(firn_population_symmetrise(m->population, padded, &series->sums, frame, err));
    firn_sums_mean_weights(padded, series->sums.grid, firn_sums_in(&series->sums, frame), weights);
    for (int j = 0; j < shell_count; j++) {
        double ssnr = firn_joined_ssnr(m->mean->fsc, j, last) / series->count;
        prior[j] = (float)fmax(weights[firn_least(j, last - 1)] / ssnr, 1e-30);
    }
    memcpy(map, m->mean->map, (size_t)m->set->voxel_count * sizeof *map);
    firn_map_update update = {&series->sums, frame, prior, 1,
                              firn_spectrum_in(&series->work, frame)};
    return firn_map_add_residuals(&update, padded, map, err);
}

static firn_status make(making *m, const float *coordinates, int stride, firn_error *err)
{
    firn_aligned *set = m->set;
    firn_map_series *series = m->series;
    FIRN_TRY(firn_aligned_agree(set, allocate(m, err), err));
    share_particles(m, coordinates, stride);
    firn_posed_terms terms =
        firn_aligned_terms(set, m->population->last_shell, &m->mean->spectrum, NULL, 0, 0);
    firn_aligned_insertion insertion = {m->coefficients, series->count, m->shares,
                                        series->work.grid};
    FIRN_TRY(
        firn_aligned_insert(set, m->population->subset, &terms, &insertion, &series->sums, err));
    return firn_aligned_agree(
        set, firn_aligned_each_map(set, PADDING, series->count, make_frame, m, err), err);
}

firn_status firn_map_series_make(firn_aligned *set, const firn_population *population,
                                 const firn_mean *mean, const float *coordinates, int stride,
                                 firn_map_series *series, firn_error *err)
{
    making m = {.set = set, .population = population, .mean = mean, .series = series};
    firn_status status = make(&m, coordinates, stride, err);
    firn_pool_release(&m.pool);
    return status;
}

void firn_map_series_release(firn_map_series *series)
{
    free(series->maps);
    firn_volumes_release(&series->sums);
    firn_volumes_release(&series->work);
    *series = (firn_map_series){0};
}
