#include "cpu/lattice.h"

#include <float.h>

firn_status firn_pixel_finder_plan(const firn_scene *scene, firn_pass pass,
                                   firn_pixel_finder *finder, firn_error *err)
{
    const firn_plane *plane = scene->plane;
    bool coarse = pass == FIRN_PASS_COARSE;
    int reach = plane->radius, size = (reach + 1) * (2 * reach + 1);
    finder->reach = reach;
    finder->match = coarse ? plane->coarse_match : plane->match;
    FIRN_TRY(FIRN_TAKE(scene->pool, finder->index, size, err));
    for (int i = 0; i < size; i++)
        finder->index[i] = -1;
    for (int i = 0; i < (coarse ? plane->coarse_count : plane->alignment_count); i++)
        if (finder->match[i] > 0)
            finder->index[(int)plane->kx[i] * (2 * reach + 1) + (int)plane->ky[i] + reach] = i;
    return FIRN_OK;
}

firn_shift firn_shift_middle(const firn_shift *shifts, int count)
{
    firn_shift low = shifts[0], high = shifts[0];
    for (int i = 1; i < count; i++) {
        low = (firn_shift){fminf(low.x, shifts[i].x), fminf(low.y, shifts[i].y)};
        high = (firn_shift){fmaxf(high.x, shifts[i].x), fmaxf(high.y, shifts[i].y)};
    }
    return (firn_shift){(low.x + high.x) / 2, (low.y + high.y) / 2};
}

typedef struct {
    float value;
    int32_t index;
} ranked;

static int compare_ranked(const void *a, const void *b)
{
    float left = ((const ranked *)a)->value, right = ((const ranked *)b)->value;
    return (left > right) - (left < right);
}

firn_status firn_levels_find(firn_pool *pool, const firn_shift *shifts, int count,
                             firn_coordinate coordinate, firn_levels *levels, firn_error *err)
{
    ranked *list;
    FIRN_TRY(FIRN_TAKE(pool, list, count, err));
    FIRN_TRY(FIRN_TAKE(pool, levels->values, count, err));
    FIRN_TRY(FIRN_TAKE(pool, levels->rank, count, err));
    float middle = firn_shift_middle(shifts, count).y, rounding = 0;
    for (int i = 0; i < count; i++) {
        float value = coordinate == FIRN_SHIFT_X ? shifts[i].x : shifts[i].y;
        list[i] = (ranked){coordinate == FIRN_SHIFT_HEIGHT ? fabsf(value - middle) : value, i};
        rounding = fmaxf(rounding, 4 * FLT_EPSILON * fabsf(value));
    }
    qsort(list, (size_t)count, sizeof *list, compare_ranked);
    levels->count = 0;
    for (int i = 0; i < count; i++) {
        if (i == 0 || list[i].value > levels->values[levels->count - 1] + rounding)
            levels->values[levels->count++] = list[i].value;
        levels->rank[list[i].index] = levels->count - 1;
    }
    return FIRN_OK;
}

firn_complex firn_shift_phase(double frequency, double shift_px, int box_px)
{
    double angle = 2 * FIRN_PI * frequency * shift_px / box_px;
    return (firn_complex){(float)cos(angle), (float)sin(angle)};
}
