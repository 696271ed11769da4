#include "cpu/setup/lattice.h"

#include <float.h>

firn_status firn_pixel_finder_plan(const firn_search_setup *setup, firn_search_pass pass,
                                   firn_pixel_finder *finder, firn_error *err)
{
    const firn_plane *plane = setup->plane;
    bool coarse = pass == FIRN_PASS_COARSE;
    int reach = plane->radius, size = (reach + 1) * (2 * reach + 1);
    finder->reach = reach;
    finder->match = coarse ? plane->coarse_match : plane->match;
    FIRN_TRY(FIRN_TAKE(setup->pool, finder->index, size, err));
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

/* ---- Shifts by line ---- */

#include <float.h>

static firn_status find_lattice(int count, firn_shift_lines *lines, firn_error *err)
{
    firn_pool *pool = lines->setup->pool;
    firn_levels xs, heights;
    FIRN_TRY(firn_levels_find(pool, lines->shifts, count, FIRN_SHIFT_X, &xs, err));
    FIRN_TRY(firn_levels_find(pool, lines->shifts, count, FIRN_SHIFT_HEIGHT, &heights, err));
    lines->x_count = xs.count;
    lines->height_count = heights.count;
    for (int i = 0; i < count; i++) {
        lines->x_of[i] = xs.rank[i];
        lines->line_of[i] = 2 * heights.rank[i] + (lines->shifts[i].y < lines->middle.y);
    }
    return FIRN_OK;
}

static bool opposite(firn_shift a, firn_shift b, firn_shift middle)
{
    float rounding = 4 * FLT_EPSILON * (fabsf(a.x) + fabsf(a.y) + fabsf(b.x) + fabsf(b.y));
    return fabsf(a.x + b.x - 2 * middle.x) + fabsf(a.y + b.y - 2 * middle.y) <= rounding;
}

static void find_opposites(int count, firn_shift_lines *lines)
{
    lines->x_count = count;
    for (int i = 0; i < count; i++) {
        int other = 0;
        while (other < i && !opposite(lines->shifts[i], lines->shifts[other], lines->middle))
            other++;
        lines->x_of[i] = i;
        lines->line_of[i] = other < i ? lines->line_of[other] ^ 1 : 2 * lines->height_count++;
    }
}

firn_status firn_shift_lines_plan(const firn_search_setup *setup, firn_search_pass pass,
                                  firn_shift_lines *lines, firn_error *err)
{
    const firn_search *search = setup->search;
    bool coarse = pass == FIRN_PASS_COARSE;
    const firn_shift *shifts = coarse ? search->shifts : search->fine_shifts;
    int count = search->shift_count * (coarse ? 1 : firn_setup_shift_children(setup));
    *lines = (firn_shift_lines){setup, shifts, .middle = firn_shift_middle(shifts, count)};
    FIRN_TRY(FIRN_TAKE(setup->pool, lines->x_of, count, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, lines->line_of, count, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, lines->shift_at_x, count, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, lines->shift_at_height, count, err));
    if (search->shifts_in_filament_frame)
        find_opposites(count, lines);
    else
        FIRN_TRY(find_lattice(count, lines, err));
    for (int i = 0; i < count; i++)
        lines->shift_at_x[lines->x_of[i]] = lines->shift_at_height[lines->line_of[i] / 2] = i;
    return FIRN_OK;
}

int64_t firn_shift_phase_count(const firn_shift_lines *lines)
{
    return (int64_t)(1 + lines->x_count + lines->height_count) * (lines->setup->plane->radius + 1);
}

/* The phases of one shift at the frequencies from 0 to the radius. */
static void fill_row(const firn_plane *plane, double shift_px, firn_complex *row)
{
    double angle = 2 * FIRN_PI * shift_px / plane->box_px, c = cos(angle), s = sin(angle);
    double re = 1, im = 0;
    for (int k = 0; k <= plane->radius; k++) {
        row[k] = (firn_complex){(float)re, (float)im};
        double next_re = re * c - im * s;
        im = im * c + re * s;
        re = next_re;
    }
}

firn_shift_table firn_shift_table_for(const firn_shift_lines *lines, firn_shift axis,
                                      firn_complex *phases)
{
    const firn_plane *plane = lines->setup->plane;
    int64_t pitch = plane->radius + 1;
    firn_complex *along_x = phases + pitch, *along_y = along_x + lines->x_count * pitch;
    double middle = firn_image_frame(axis, lines->middle.x, lines->middle.y).y;
    fill_row(plane, middle, phases);
    for (int i = 0; i < lines->x_count; i++) {
        firn_shift t = lines->shifts[lines->shift_at_x[i]];
        fill_row(plane, firn_image_frame(axis, t.x, t.y).x, along_x + i * pitch);
    }
    for (int i = 0; i < lines->height_count; i++) {
        int shift = lines->shift_at_height[i];
        double height =
            firn_image_frame(axis, lines->shifts[shift].x, lines->shifts[shift].y).y - middle;
        fill_row(plane, lines->line_of[shift] % 2 ? -height : height, along_y + i * pitch);
    }
    return (firn_shift_table){(int)pitch,
                              phases,
                              along_x,
                              along_y,
                              lines->x_of,
                              lines->line_of,
                              plane->correlation ? 0 : 0.5f};
}
