#include "cpu/strips.h"

#include <string.h>

static bool pair_counts(const firn_pixel_finder *finder, int kx, int ky)
{
    return firn_pixel_at(finder, kx, ky) >= 0 || firn_pixel_at(finder, kx, -ky) >= 0;
}

/* Continues the last run, or starts a run or a strip. */
static void place_pair(int kx, int ky, firn_strips *strips)
{
    firn_strip *strip = &strips->strips[firn_most(strips->strip_count - 1, 0)];
    firn_run *run = &strip->runs[firn_most(strip->run_count - 1, 0)];
    bool continues = strip->run_count > 0 && run->kx == kx && run->first_ky + run->pair_count == ky;
    if (strips->strip_count == 0 || strip->pair_count == FIRN_STRIP_PAIRS ||
        (!continues && strip->run_count == FIRN_STRIP_RUNS)) {
        strip = &strips->strips[strips->strip_count++];
        strip->first_pair = strips->pair_count;
        continues = false;
    }
    if (!continues) {
        run = &strip->runs[strip->run_count++];
        *run = (firn_run){kx, ky, 0};
    }
    run->pair_count++;
    strip->pair_count++;
    strips->pair_count++;
}

/* Columns run from high to low frequency, so that a score gets its small terms first. */
static firn_status plan_pixels(firn_pass pass, float middle_y, firn_strips *strips, firn_error *err)
{
    const firn_scene *scene = strips->scene;
    const firn_plane *plane = scene->plane;
    firn_pixel_finder finder;
    FIRN_TRY(firn_pixel_finder_plan(scene, pass, &finder, err));
    int most_pairs = (finder.reach + 1) * (finder.reach + 1);
    FIRN_TRY(FIRN_TAKE(scene->pool, strips->strips, most_pairs / FIRN_STRIP_RUNS + 1, err));
    FIRN_TRY(FIRN_TAKE(scene->pool, strips->qx, 2 * most_pairs, err));
    FIRN_TRY(FIRN_TAKE(scene->pool, strips->qy, 2 * most_pairs, err));
    FIRN_TRY(FIRN_TAKE(scene->pool, strips->match, 2 * most_pairs, err));
    FIRN_TRY(FIRN_TAKE(scene->pool, strips->pixel, 2 * most_pairs, err));
    FIRN_TRY(FIRN_TAKE(scene->pool, strips->to_middle, 2 * most_pairs, err));
    for (int kx = finder.reach; kx >= 0; kx--) {
        for (int ky = 0; ky <= finder.reach; ky++) {
            if (!pair_counts(&finder, kx, ky))
                continue;
            for (int side = 0; side < (ky == 0 ? 1 : 2); side++) {
                int at = 2 * strips->pair_count + side;
                int i = firn_pixel_at(&finder, kx, side ? -ky : ky);
                if (i < 0)
                    continue;
                firn_complex phase = firn_shift_phase(plane->ky[i], middle_y, plane->box_px);
                float match = finder.match[i];
                strips->qx[at] = plane->qx[i];
                strips->qy[at] = plane->qy[i];
                strips->match[at] = match;
                strips->pixel[at] = i;
                strips->to_middle[at] = (firn_complex){match * phase.re, match * phase.im};
            }
            place_pair(kx, ky, strips);
        }
    }
    return FIRN_OK;
}

static firn_status tabulate_phases(const firn_scene *scene, const firn_levels *levels, int pitch,
                                   const firn_complex **out, firn_error *err)
{
    firn_complex *phases;
    FIRN_TRY(FIRN_TAKE(scene->pool, phases, (int64_t)levels->count * pitch, err));
    *out = phases;
    for (int level = 0; level < levels->count; level++)
        for (int k = 0; k < pitch; k++)
            *phases++ = firn_shift_phase(k, levels->values[level], scene->plane->box_px);
    return FIRN_OK;
}

firn_status firn_strips_plan(const firn_scene *scene, firn_pass pass, firn_strips *strips,
                             firn_error *err)
{
    const firn_search *search = scene->search;
    bool coarse = pass == FIRN_PASS_COARSE;
    const firn_shift *shifts = coarse ? search->shifts : search->fine_shifts;
    int count = search->shift_count * (coarse ? 1 : firn_scene_shift_children(scene));
    float middle_y = firn_middle_y(shifts, count);
    *strips = (firn_strips){.scene = scene};
    FIRN_TRY(plan_pixels(pass, middle_y, strips, err));

    firn_levels xs, heights;
    FIRN_TRY(firn_levels_find(scene->pool, shifts, count, FIRN_SHIFT_X, &xs, err));
    FIRN_TRY(firn_levels_find(scene->pool, shifts, count, FIRN_SHIFT_HEIGHT, &heights, err));
    for (int i = 0; i < count; i++)
        heights.rank[i] = 2 * heights.rank[i] + (shifts[i].y < middle_y);
    strips->height_count = heights.count;
    firn_shift_table *table = &strips->table;
    *table = (firn_shift_table){.pitch = scene->plane->radius + 1,
                                .x_of = xs.rank,
                                .line_of = heights.rank,
                                .power_share = scene->plane->correlation ? 0 : 0.5f};
    FIRN_TRY(tabulate_phases(scene, &xs, table->pitch, &table->along_x, err));
    return tabulate_phases(scene, &heights, table->pitch, &table->along_y, err);
}

void firn_strips_pack(const firn_strips *strips, const firn_operand *by_pixel, firn_operand *packed)
{
    for (int i = 0; i < 2 * strips->pair_count; i++) {
        firn_operand z = by_pixel[strips->pixel[i]];
        firn_complex turned = firn_turn_back(z.re, z.im, strips->to_middle[i]);
        packed[i] = (firn_operand){turned.re, turned.im, z.weight * strips->match[i]};
    }
}

void firn_strip_queue_carve(const firn_strips *strips, firn_work *work, firn_carver *carver,
                            firn_strip_queue *queue)
{
    queue->strips = strips;
    queue->work = work;
    queue->octet_count = queue->comparison_count = 0;
    FIRN_CARVE(carver, queue->scratch, strips->height_count * 4 * FIRN_OCTET * FIRN_STRIP_RUNS);
}

firn_axes *firn_strip_queue_octet(firn_strip_queue *queue, int class_index)
{
    if (queue->octet_count == FIRN_QUEUED_OCTETS ||
        queue->comparison_count > FIRN_QUEUED_COMPARISONS / 2)
        firn_strip_queue_run(queue);
    firn_octet *octet = &queue->octets[queue->octet_count++];
    octet->reference = firn_scene_reference(queue->strips->scene, class_index);
    octet->comparison_count = 0;
    return octet->axes;
}

void firn_strip_queue_compare(firn_strip_queue *queue, const firn_operand *operand, bool mate,
                              const int32_t *shifts, int shift_count, float *scores)
{
    if (queue->comparison_count == FIRN_QUEUED_COMPARISONS) {
        firn_octet open = queue->octets[queue->octet_count - 1];
        firn_strip_queue_run(queue);
        open.comparison_count = 0;
        queue->octets[queue->octet_count++] = open;
    }
    const firn_strips *strips = queue->strips;
    int first = strips->height_count, end = 0;
    for (int i = 0; i < shift_count; i++) {
        int height = strips->table.line_of[shifts[i]] / 2;
        first = height < first ? height : first;
        end = height < end ? end : height + 1;
    }
    memset(scores, 0, (size_t)shift_count * FIRN_OCTET * sizeof *scores);
    queue->comparisons[queue->comparison_count++] =
        (firn_comparison){operand, shifts, shift_count, first, end, mate, scores, {0}};
    queue->octets[queue->octet_count - 1].comparison_count++;
    queue->work->products += FIRN_OCTET * ((14.0 + 4 * (end - first)) * strips->pair_count +
                                           2.0 * shift_count * strips->table.pitch);
}

static void normalise(const firn_comparison *comparison)
{
    for (int lane = 0; lane < FIRN_OCTET; lane++) {
        float factor = comparison->power[lane] == 0 ? 0 : 1 / sqrtf(comparison->power[lane]);
        for (int i = 0; i < comparison->shift_count; i++)
            comparison->scores[i * FIRN_OCTET + lane] *= factor;
    }
}

void firn_strip_queue_run(firn_strip_queue *queue)
{
    const firn_strips *strips = queue->strips;
    const firn_scene *scene = strips->scene;
    firn_pair_values slices[FIRN_STRIP_PAIRS];
    for (int s = 0; s < strips->strip_count; s++) {
        const firn_strip *strip = &strips->strips[s];
        firn_tile_place place = {scene->grid, strips->qx + 2 * strip->first_pair,
                                 strips->qy + 2 * strip->first_pair, 2 * strip->pair_count};
        firn_comparison *comparison = queue->comparisons;
        for (int o = 0; o < queue->octet_count; o++) {
            const firn_octet *octet = &queue->octets[o];
            scene->kernels->fetch_strip(octet->reference, &place, octet->axes, slices);
            for (int i = 0; i < octet->comparison_count; i++)
                scene->kernels->score_strip(strip, slices, &strips->table, comparison++,
                                            queue->scratch);
        }
    }
    for (int i = 0; i < queue->comparison_count && scene->plane->correlation; i++)
        normalise(&queue->comparisons[i]);
    queue->work->pixels_fetched += 2.0 * FIRN_OCTET * strips->pair_count * queue->octet_count;
    queue->octet_count = queue->comparison_count = 0;
}
