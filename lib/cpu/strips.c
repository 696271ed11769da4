#include "cpu/strips.h"

#include <string.h>

/* The most pairs in a run. */
enum { LONG_RUN = 32, SHORT_RUN = 16 };

/* Up to this many orientations are fetched faster one by one than as an octet. */
enum { FEW_LANES = 4 };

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

static void add_pair(const firn_pixel_finder *finder, int kx, int ky, firn_strips *strips)
{
    const firn_plane *plane = strips->setup->plane;
    int pixels[2] = {firn_pixel_at(finder, kx, ky), ky == 0 ? -1 : firn_pixel_at(finder, kx, -ky)};
    if (pixels[0] < 0 && pixels[1] < 0)
        return;
    for (int side = 0; side < 2; side++) {
        int at = 2 * strips->pair_count + side, i = pixels[side];
        if (i < 0)
            continue;
        strips->qx[at] = plane->qx[i];
        strips->qy[at] = plane->qy[i];
        strips->match[at] = finder->match[i];
        strips->pixel[at] = i;
    }
    place_pair(kx, ky, strips);
}

/* Long runs save sums over the shifts, and short ones make a strip compact, which saves cache
 * misses between nearby orientations. High ky come first, so that a score gets its small terms
 * first. */
static firn_status plan_pixels(firn_search_pass pass, firn_strips *strips, firn_error *err)
{
    const firn_search_setup *setup = strips->setup;
    firn_pixel_finder finder;
    FIRN_TRY(firn_pixel_finder_plan(setup, pass, &finder, err));
    int most_pairs = (finder.reach + 1) * (finder.reach + 1);
    FIRN_TRY(FIRN_TAKE(setup->pool, strips->strips, most_pairs / FIRN_STRIP_RUNS + 1, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, strips->qx, 2 * most_pairs + FIRN_TILE_STEP, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, strips->qy, 2 * most_pairs + FIRN_TILE_STEP, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, strips->match, 2 * most_pairs, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, strips->pixel, 2 * most_pairs, err));
    int longest = setup->search->direction_prior || setup->search->shifts_in_filament_frame
                      ? LONG_RUN
                      : SHORT_RUN;
    int band_count = finder.reach / longest + 1, run = finder.reach / band_count + 1;
    for (int band = band_count - 1; band >= 0; band--)
        for (int kx = finder.reach; kx >= 0; kx--)
            for (int ky = band * run; ky < (band + 1) * run && ky <= finder.reach; ky++)
                add_pair(&finder, kx, ky, strips);
    return FIRN_OK;
}

firn_status firn_strips_plan(const firn_search_setup *setup, firn_search_pass pass,
                             firn_buffer *cache, firn_strips *strips, firn_error *err)
{
    firn_complex *phases;
    *strips = (firn_strips){.setup = setup};
    FIRN_TRY(plan_pixels(pass, strips, err));
    FIRN_TRY(firn_shift_lines_plan(setup, pass, &strips->lines, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, phases, firn_shift_phase_count(&strips->lines), err));
    strips->table = firn_shift_table_for(&strips->lines, (firn_shift){1, 0}, phases);
    firn_tile_place pixels = {setup->grid, strips->qx, strips->qy, 2 * strips->pair_count};
    FIRN_TRY(firn_slice_cache_plan(setup, pass, pixels, cache, &strips->cache, err));
    if (pass == FIRN_PASS_COARSE && strips->cache.capacity == 0)
        FIRN_TRY(firn_class_lanes_plan(setup, pixels, cache, &strips->class_lanes, err));
    if (strips->cache.capacity == 0 && !strips->class_lanes.voxels)
        firn_buffer_release(cache);
    return FIRN_OK;
}

void firn_strip_image_carve(const firn_strips *strips, firn_carver *carver, firn_strip_image *image)
{
    FIRN_CARVE(carver, image->operands, 2 * strips->pair_count);
    if (strips->setup->search->shifts_in_filament_frame)
        FIRN_CARVE(carver, image->own_phases, firn_shift_phase_count(&strips->lines));
}

void firn_strips_pack(const firn_strips *strips, const firn_batch_particle *particle,
                      const firn_pixel_operand *by_pixel, firn_strip_image *image)
{
    image->table = strips->setup->search->shifts_in_filament_frame
                       ? firn_shift_table_for(&strips->lines, particle->axis, image->own_phases)
                       : strips->table;
    const float *ky = strips->setup->plane->ky;
    for (int i = 0; i < 2 * strips->pair_count; i++) {
        int pixel = strips->pixel[i];
        firn_pixel_operand z = by_pixel[pixel];
        firn_complex phase = image->table.middle[(int)fabsf(ky[pixel])];
        phase.im *= i % 2 ? -1 : 1;
        firn_complex turned = firn_turn_back(z.re, z.im, phase);
        float match = strips->match[i];
        image->operands[i] =
            (firn_pixel_operand){match * turned.re, match * turned.im, match * z.weight};
    }
}

void firn_strip_queue_carve(const firn_strips *strips, firn_frame_cache *frames, firn_work *work,
                            firn_carver *carver, firn_strip_queue *queue)
{
    int heights = strips->lines.height_count;
    queue->strips = strips;
    queue->frames = frames;
    queue->work = work;
    queue->octet_count = queue->comparison_count = queue->height_count = 0;
    FIRN_CARVE(carver, queue->heights, heights * FIRN_QUEUED_COMPARISONS);
    FIRN_CARVE(carver, queue->listed, heights);
    FIRN_CARVE(carver, queue->scratch, heights * 4 * FIRN_OCTET * FIRN_STRIP_RUNS);
    if (queue->listed)
        memset(queue->listed, 0, (size_t)heights);
}

static firn_octet *open_octet(firn_strip_queue *queue, const firn_pose *poses, int lane_count)
{
    if (queue->octet_count == FIRN_QUEUED_OCTETS ||
        queue->comparison_count > FIRN_QUEUED_COMPARISONS / 2)
        firn_strip_queue_run(queue);
    firn_octet *octet = &queue->octets[queue->octet_count++];
    *octet = (firn_octet){.lane_count = lane_count, .first_comparison = queue->comparison_count};
    for (int lane = 0; lane < lane_count; lane++)
        octet->references[lane] =
            firn_setup_reference(queue->strips->setup, poses[lane].class_index);
    return octet;
}

void firn_strip_queue_classes(firn_strip_queue *queue, int block, const firn_pose *poses,
                              int lane_count)
{
    firn_octet *octet = open_octet(queue, poses, lane_count);
    octet->interleaved = firn_class_lanes_block(&queue->strips->class_lanes, block);
    octet->axes[0] =
        firn_frame_cache_axes(queue->frames, poses->direction, poses->psi, poses->child);
    for (int lane = 1; lane < lane_count; lane++)
        octet->axes[lane] = octet->axes[0];
    queue->work->pixels_fetched += 2.0 * queue->strips->pair_count * lane_count;
}

void firn_strip_queue_octet(firn_strip_queue *queue, const firn_pose *poses, int lane_count)
{
    firn_octet *octet = open_octet(queue, poses, lane_count);
    octet->one_class = octet->cached = true;
    for (int lane = 0; lane < FIRN_OCTET && octet->cached; lane++)
        octet->cached = firn_slice_cache_find(&queue->strips->cache, poses[lane % lane_count],
                                              queue->frames, queue->work, &octet->lanes[lane]);
    for (int lane = 0; lane < lane_count && !octet->cached; lane++)
        octet->axes[lane] = firn_frame_cache_axes(queue->frames, poses[lane].direction,
                                                  poses[lane].psi, poses[lane].child);
    double pixels = 2.0 * queue->strips->pair_count * lane_count;
    queue->work->pixels_fetched += octet->cached ? 0 : pixels;
    queue->work->bytes += octet->cached ? pixels * sizeof(firn_complex) : 0;
}

static void list_heights(firn_strip_queue *queue, firn_comparison *comparison)
{
    int32_t *heights = queue->heights + queue->height_count;
    int count = 0;
    for (int i = 0; i < comparison->shift_count; i++) {
        int height = queue->strips->lines.line_of[comparison->shifts[i]] / 2;
        if (!queue->listed[height])
            heights[count++] = height;
        queue->listed[height] = true;
    }
    for (int i = 0; i < count; i++)
        queue->listed[heights[i]] = false;
    queue->height_count += count;
    comparison->heights = heights;
    comparison->height_count = count;
}

void firn_strip_queue_compare(firn_strip_queue *queue, const firn_strip_image *image, bool mate,
                              const int32_t *shifts, int shift_count, float *scores)
{
    if (queue->comparison_count == FIRN_QUEUED_COMPARISONS) {
        firn_octet open = queue->octets[queue->octet_count - 1];
        firn_strip_queue_run(queue);
        open.first_comparison = open.comparison_count = 0;
        queue->octets[queue->octet_count++] = open;
    }
    memset(scores, 0, (size_t)shift_count * FIRN_OCTET * sizeof *scores);
    firn_comparison *comparison = &queue->comparisons[queue->comparison_count++];
    *comparison = (firn_comparison){image, shifts, .shift_count = shift_count, .mate = mate,
                                    .scores = scores};
    list_heights(queue, comparison);
    queue->octets[queue->octet_count - 1].comparison_count++;
    queue->work->products +=
        FIRN_OCTET * ((14.0 + 4 * comparison->height_count) * queue->strips->pair_count +
                      2.0 * shift_count * image->table.pitch);
}

static void fetch_octet(const firn_strips *strips, const firn_strip *strip, const firn_octet *octet,
                        firn_pair_values *slices)
{
    const firn_kernels *kernels = strips->setup->kernels;
    firn_tile_place place = {strips->setup->grid, strips->qx + 2 * strip->first_pair,
                             strips->qy + 2 * strip->first_pair, 2 * strip->pair_count};
    if (octet->cached) {
        kernels->join_lanes(octet->lanes, 2 * strip->first_pair, place.length, slices);
        return;
    }
    if (octet->interleaved) {
        place.grid = strips->class_lanes.grid;
        kernels->fetch_classes(octet->interleaved, &place, octet->axes, slices);
        return;
    }
    if (octet->one_class && octet->lane_count > FEW_LANES) {
        kernels->fetch_strip(octet->references[0], &place, octet->axes, slices);
        return;
    }
    place.length = firn_tile_length(place.length, 0);
    firn_complex_tile tiles[FIRN_OCTET];
    firn_lane lanes[FIRN_OCTET];
    for (int lane = 0; lane < octet->lane_count; lane++)
        kernels->fetch(octet->references[lane], &place, &octet->axes[lane], &tiles[lane]);
    for (int lane = 0; lane < FIRN_OCTET; lane++)
        lanes[lane] = (firn_lane){tiles[lane % octet->lane_count].re,
                                  tiles[lane % octet->lane_count].im, false};
    kernels->join_lanes(lanes, 0, place.length, slices);
}

static void score_octet(firn_strip_queue *queue, int strip_index, const firn_octet *octet)
{
    const firn_strip *strip = &queue->strips->strips[strip_index];
    firn_pair_values slices[FIRN_STRIP_PAIRS];
    fetch_octet(queue->strips, strip, octet, slices);
    for (int i = 0; i < octet->comparison_count; i++)
        queue->strips->setup->kernels->score_strip(
            strip, slices, &queue->comparisons[octet->first_comparison + i], queue->scratch);
}

static void normalise(const firn_comparison *comparison)
{
    for (int lane = 0; lane < FIRN_OCTET; lane++) {
        float factor = comparison->power[lane] == 0 ? 0 : 1 / sqrtf(comparison->power[lane]);
        for (int i = 0; i < comparison->shift_count; i++)
            comparison->scores[i * FIRN_OCTET + lane] *= factor;
    }
}

/* Cached slices are read from end to end. The others take turns in each part of the reference. */
void firn_strip_queue_run(firn_strip_queue *queue)
{
    const firn_strips *strips = queue->strips;
    for (int o = 0; o < queue->octet_count; o++)
        for (int s = 0; s < strips->strip_count && queue->octets[o].cached; s++)
            score_octet(queue, s, &queue->octets[o]);
    for (int s = 0; s < strips->strip_count; s++)
        for (int o = 0; o < queue->octet_count; o++)
            if (!queue->octets[o].cached)
                score_octet(queue, s, &queue->octets[o]);
    for (int i = 0; i < queue->comparison_count && strips->setup->plane->correlation; i++)
        normalise(&queue->comparisons[i]);
    queue->octet_count = queue->comparison_count = queue->height_count = 0;
}
