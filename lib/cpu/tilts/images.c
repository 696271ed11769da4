/* A tilt stack's way from its raw images to operands, and from its posterior into the sums. */
#include <string.h>

#include "base/clock.h"
#include "cpu/tilts/lane.h"
#include "optics/dose_math.h"

/* ---- Preparing ---- */

/* Fills lane->transfer, and adds its square to lane->by_pixel. */
static void make_transfer(const firn_cpu_tilts *self, int group, const firn_tilt_image *image,
                          firn_cpu_lane *lane)
{
    const firn_plane *plane = self->parts->plane;
    for (int i = 0; lane->rates_bfactor != image->bfactor_per_dose && i < plane->count; i++)
        lane->rates[i] = firn_damage_rate(image->bfactor_per_dose, plane->sx[i] * plane->sx[i] +
                                                                       plane->sy[i] * plane->sy[i]);
    lane->rates_bfactor = image->bfactor_per_dose;
    for (int tile = 0; tile < firn_tile_count(plane->count); tile++) {
        float *values = lane->transfer + tile * FIRN_TILE;
        firn_tile_ctf(self->parts->kernels, &self->search.imaging, group, &image->ctf, tile,
                      values);
        self->parts->kernels->expose(lane->rates + tile * FIRN_TILE, image->dose,
                                     firn_tile_length(plane->count, tile), values);
    }
#pragma omp simd
    for (int i = 0; i < plane->count; i++)
        lane->by_pixel[i] += lane->transfer[i] * lane->transfer[i];
}

static void pack_operands(const firn_cpu_tilts *self, const firn_cpu_lane *lane,
                          firn_sum_tile *operands)
{
    const firn_plane *plane = self->parts->plane;
    double norm = lane->member.constant;
    float gain = !plane->correlation ? 1 : norm > 0 ? (float)(1 / sqrt(norm)) : 0;
    memset(operands + self->alignment_tile_count - 1, 0, sizeof *operands);
    for (int first = 0; first < plane->alignment_count; first += FIRN_TILE, operands++) {
        const firn_pixel_operand *own = lane->preparer.operands + first;
        int length = (int)firn_least(FIRN_TILE, plane->alignment_count - first);
#pragma omp simd
        for (int i = 0; i < length; i++) {
            float match = plane->match[first + i];
            operands->data.re[i] = gain * match * own[i].re;
            operands->data.im[i] = gain * match * own[i].im;
            operands->weight[i] = match * own[i].weight;
        }
    }
}

static void merge_image(const firn_cpu_tilts *self, const firn_tilt_image *image,
                        const firn_sum_tile *operands, firn_sum *merged)
{
    int count = self->parts->plane->coarse_count;
    firn_slice_axes axes;
    memcpy(&axes, image->projection.m, sizeof axes);
    for (int first = 0; first < count; first += FIRN_TILE, operands++) {
        firn_tile_place place = {self->setup.screen.grid, self->merged_qx + first,
                                 self->merged_qy + first,
                                 firn_tile_length(count, first / FIRN_TILE)};
        firn_sum_tile terms;
        for (int i = 0; i < place.length; i++) {
            float share = self->merged_share[first + i];
            terms.data.re[i] = share * operands->data.re[i];
            terms.data.im[i] = share * operands->data.im[i];
            terms.weight[i] = share * operands->weight[i];
        }
        self->parts->kernels->scatter(&place, &axes, &terms, merged);
    }
}

static void add_by_shell(const firn_plane *plane, const float *by_pixel, int count, float factor,
                         float *spectrum)
{
    for (int i = 0; i < count; i++)
        spectrum[plane->shell[i]] += factor * by_pixel[i];
}

static void prepare_particle(const firn_cpu_tilts *self, int index, firn_cpu_lane *lane)
{
    const firn_plane *plane = self->parts->plane;
    const firn_tilt_particle *particle = &lane->particles[index];
    int box = plane->box_px;
    size_t voxels = firn_volume_voxels(self->setup.screen.grid);
    float *totals = lane->totals + index * firn_tilt_total_count(box);
    firn_sum *merged = lane->merged + index * voxels;
    memset(totals, 0, (size_t)firn_tilt_total_count(box) * sizeof *totals);
    memset(merged, 0, voxels * sizeof *merged);
    memset(lane->by_pixel, 0, (size_t)plane->count * sizeof *lane->by_pixel);
    for (int k = 0; k < particle->image_count; k++) {
        int64_t at = particle->first_image + k;
        const firn_tilt_image *image = &lane->images[at];
        firn_batch_particle single = {.id = image->number,
                                      .group = particle->group,
                                      .intensity = 1,
                                      .scale = particle->scale,
                                      .fraction = image->origin};
        make_transfer(self, particle->group, image, lane);
        lane->preparer.raw = lane->raw + (int64_t)k * box * box;
        lane->member.particle = &single;
        lane->member.tiles = lane->tiles + at * self->tile_count;
        firn_prepare(&lane->preparer, self->tile_count, &lane->member);
        lane->member.particle = NULL;
        pack_operands(self, lane, firn_tilt_operands(self, lane, at));
        if (self->setup.screen.radius > 0)
            merge_image(self, image, firn_tilt_operands(self, lane, at), merged);
        totals[FIRN_TILT_CONSTANT] += (float)lane->member.constant;
        for (int j = 0; j <= box / 2; j++)
            totals[firn_tilt_spectrum_index(box, FIRN_TILT_POWER) + j] +=
                (float)lane->member.shell_power[j];
    }
    add_by_shell(plane, lane->by_pixel, plane->count, particle->scale,
                 totals + firn_tilt_spectrum_index(box, FIRN_TILT_TRANSFER));
}

firn_status firn_cpu_tilts_prepare(firn_tilt_search *search, int number,
                                   const firn_tilt_particle *particles, int count,
                                   const firn_tilt_image *images, firn_error *err)
{
    const firn_cpu_tilts *self = (firn_cpu_tilts *)search;
    const firn_image_source *source = &self->setup.stacks;
    firn_cpu_lane *lane = &self->lanes[number];
    double clock = firn_clock_seconds();
    int image_count = particles[count - 1].first_image + particles[count - 1].image_count;
    lane->count = count;
    memcpy(lane->particles, particles, (size_t)count * sizeof *particles);
    memcpy(lane->images, images, (size_t)image_count * sizeof *images);
    for (int i = 0; i < count; i++) {
        FIRN_TRY(source->read(source->context, particles[i].id, false, lane->raw, err));
        lane->work[FIRN_STAGE_IMAGE_WAIT].seconds += firn_clock_lap(&clock);
        prepare_particle(self, i, lane);
        lane->work[FIRN_STAGE_PREPARE].seconds += firn_clock_lap(&clock);
    }
    return FIRN_OK;
}

/* ---- Inserting ---- */

static void insert_image(const firn_tilt_insertion *insertion, const firn_tilt_entry *entries,
                         const firn_tilt_entry *end, const firn_turn *projection,
                         firn_cpu_lane *lane)
{
    for (const firn_tilt_entry *entry = entries; entry < end; entry++) {
        firn_contribution contribution = {lane->terms, entry->term_count,
                                          .scale = lane->particles[entry->particle].scale};
        for (int t = 0; t < entry->term_count; t++) {
            firn_tilt_term term = insertion->terms[entry->first_term + t];
            firn_damped_shift damped = insertion->shifts[entry->first_shift + term.shift];
            lane->points[term.shift].frame.shift = firn_tilt_shift(projection, damped.shift);
            lane->points[term.shift].damping = damped.damping;
            lane->terms[t] = (firn_term){term.shift, term.weight};
            contribution.weight += term.weight;
        }
        firn_inserter_open(&lane->inserter, entry->class_index,
                           firn_tilt_axes(projection, &entry->orientation));
        firn_inserter_add(&lane->inserter, &contribution);
    }
    firn_inserter_run(&lane->inserter);
}

static void insert_particle(const firn_cpu_tilts *self, const firn_tilt_insertion *insertion,
                            const firn_tilt_entry *entries, const firn_tilt_entry *end,
                            firn_cpu_lane *lane)
{
    const firn_plane *plane = self->parts->plane;
    const firn_tilt_particle *particle = &lane->particles[entries->particle];
    float *totals = lane->totals + entries->particle * firn_tilt_total_count(plane->box_px);
    memset(lane->by_pixel, 0, (size_t)self->tile_count * FIRN_TILE * sizeof *lane->by_pixel);
    lane->member.scale_sums[0] = lane->member.scale_sums[1] = 0;
    for (int64_t k = particle->first_image; k < particle->first_image + particle->image_count;
         k++) {
        lane->member.tiles = lane->tiles + k * self->tile_count;
        insert_image(insertion, entries, end, &lane->images[k].projection, lane);
        for (int tile = 0; tile < self->tile_count; tile++)
#pragma omp simd
            for (int i = 0; i < FIRN_TILE; i++)
                lane->by_pixel[tile * FIRN_TILE + i] += lane->member.tiles[tile].residual[i];
    }
    add_by_shell(plane, lane->by_pixel, plane->predicted_count, 1,
                 totals + firn_tilt_spectrum_index(plane->box_px, FIRN_TILT_RESIDUAL));
    totals[FIRN_TILT_SCALE_CROSS] = (float)lane->member.scale_sums[0];
    totals[FIRN_TILT_SCALE_POWER] = (float)lane->member.scale_sums[1];
}

firn_status firn_cpu_tilts_insert(firn_tilt_search *search, int number,
                                  const firn_tilt_insertion *insertion, float *totals,
                                  firn_error *err)
{
    (void)err;
    const firn_cpu_tilts *self = (firn_cpu_tilts *)search;
    firn_cpu_lane *lane = &self->lanes[number];
    double clock = firn_clock_seconds();
    const firn_tilt_entry *entries = insertion->entries;
    for (int first = 0, end = 0; first < insertion->entry_count; first = end) {
        while (end < insertion->entry_count && entries[end].particle == entries[first].particle)
            end++;
        insert_particle(self, insertion, entries + first, entries + end, lane);
    }
    memcpy(totals, lane->totals,
           sizeof *totals * lane->count * firn_tilt_total_count(self->parts->plane->box_px));
    lane->work[FIRN_STAGE_BACKPROJECT].seconds += firn_clock_lap(&clock);
    return FIRN_OK;
}
