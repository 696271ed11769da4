/* Tilt stacks against references: approximate scores, exact ones, and their derivatives. */
#include <string.h>

#include "base/clock.h"
#include "cpu/tilts/lane.h"

firn_status firn_cpu_tilts_screen(firn_tilt_search *search, int number, int class_index,
                                  const float *shift_priors, float *peaks, firn_error *err)
{
    (void)err;
    const firn_cpu_tilts *self = (firn_cpu_tilts *)search;
    const firn_kernels *kernels = self->parts->kernels;
    const firn_tilt_screen *screen = &self->setup.screen;
    firn_cpu_lane *lane = &self->lanes[number];
    firn_work *work = &lane->work[FIRN_STAGE_COARSE];
    double clock = firn_clock_seconds();
    int64_t count = self->setup.orientation_count;
    for (int first = 0; first < count; first += kernels->lanes) {
        firn_turn orientations[FIRN_MOST_LANES];
        for (int i = 0; i < kernels->lanes; i++)
            orientations[i] = self->setup.orientations[firn_least(first + i, count - 1)];
        kernels->fetch_ball(firn_setup_reference(self->parts, class_index), self->parts->grid,
                            screen->radius, orientations, lane->panel);
        work->pixels_fetched += (double)screen->voxel_count * kernels->lanes;
        for (int p = 0; p < lane->count; p++) {
            const float *prior = shift_priors + p * FIRN_SCREEN_SHIFTS;
            float own[FIRN_MOST_LANES];
            if (isnan(prior[FIRN_SCREEN_SHIFTS / 2]))
                continue;
            kernels->screen_ball(screen, lane->panel,
                                 lane->merged + p * firn_volume_voxels(screen->grid), prior, own);
            memcpy(peaks + p * count + first, own,
                   (size_t)firn_least(kernels->lanes, count - first) * sizeof *own);
        }
    }
    work->seconds += firn_clock_lap(&clock);
    return FIRN_OK;
}

/* A part of a block. */
typedef struct {
    const firn_complex *reference;
    const firn_turn *orientations;
    const firn_shift3 *shifts;
    int row_count, column_count, pixel_count;
    int64_t pitch; /* of the scores */
    float *scores;
} piece;

static void score_image(const firn_cpu_tilts *self, const piece *p, int image, firn_cpu_lane *lane)
{
    const firn_kernels *kernels = self->parts->kernels;
    const firn_plane *plane = self->parts->plane;
    const firn_turn *projection = &lane->images[image].projection;
    int pitch = (p->column_count + FIRN_TILE_BLOCK - 1) / FIRN_TILE_BLOCK * FIRN_TILE_BLOCK;
    float powers[FIRN_TILT_ROWS] = {0};
    memset(lane->crosses, 0,
           sizeof(float) * pitch * firn_least(p->row_count + FIRN_TILE_BLOCK, FIRN_TILT_ROWS));
    for (int first = 0; first < p->pixel_count; first += FIRN_TILE) {
        firn_tile_place place = {self->parts->grid, plane->qx + first, plane->qy + first,
                                 firn_tile_length(p->pixel_count, first / FIRN_TILE)};
        firn_sum_tile operands = firn_tilt_operands(self, lane, image)[first / FIRN_TILE];
        for (int i = p->pixel_count - first; i < place.length; i++)
            operands.data.re[i] = operands.data.im[i] = operands.weight[i] = 0;
        for (int t = 0; t < p->column_count; t++)
            kernels->shift_operands(&operands, plane->kx + first, plane->ky + first,
                                    firn_tilt_shift(projection, p->shifts[t]), plane->box_px,
                                    place.length, &lane->shifted[t]);
        for (int row = 0; row < p->row_count; row += FIRN_TILE_BLOCK) {
            firn_complex_tile slices[FIRN_TILE_BLOCK];
            for (int i = 0; i < FIRN_TILE_BLOCK; i++) {
                if (row + i >= p->row_count) {
                    slices[i] = slices[0];
                    continue;
                }
                firn_slice_axes axes = firn_tilt_axes(projection, &p->orientations[row + i]);
                kernels->fetch(p->reference, &place, &axes, &slices[i]);
            }
            kernels->multiply_tiles(slices, operands.weight, lane->shifted, p->column_count,
                                    place.length, lane->crosses + row * pitch, powers + row);
        }
    }
    for (int row = 0; row < p->row_count; row++)
        for (int t = 0; t < p->column_count; t++)
            p->scores[row * p->pitch + t] +=
                firn_tilt_score(plane->correlation, lane->crosses[row * pitch + t], powers[row]);
}

firn_status firn_cpu_tilts_score(firn_tilt_search *search, int number,
                                 const firn_tilt_scoring *scoring, float *scores, firn_error *err)
{
    (void)err;
    const firn_cpu_tilts *self = (firn_cpu_tilts *)search;
    const firn_plane *plane = self->parts->plane;
    firn_cpu_lane *lane = &self->lanes[number];
    firn_work *work = &lane->work[scoring->coarse ? FIRN_STAGE_COARSE : FIRN_STAGE_FINE];
    double clock = firn_clock_seconds();
    memset(scores, 0, (size_t)scoring->score_count * sizeof *scores);
    for (int b = 0; b < scoring->block_count; b++) {
        const firn_tilt_block *block = &scoring->blocks[b];
        const firn_tilt_particle *particle = &lane->particles[block->particle];
        for (int row = 0; row < block->orientation_count; row += FIRN_TILT_ROWS) {
            for (int column = 0; column < block->shift_count; column += FIRN_TILT_COLUMNS) {
                piece p = {firn_setup_reference(self->parts, block->class_index),
                           scoring->orientations + block->first_orientation + row,
                           scoring->shifts + block->first_shift + column,
                           (int)firn_least(FIRN_TILT_ROWS, block->orientation_count - row),
                           (int)firn_least(FIRN_TILT_COLUMNS, block->shift_count - column),
                           scoring->coarse ? plane->coarse_count : plane->alignment_count,
                           block->shift_count,
                           scores + block->first_score + (int64_t)row * block->shift_count +
                               column};
                for (int k = 0; k < particle->image_count; k++)
                    score_image(self, &p, particle->first_image + k, lane);
                double pixels = (double)p.pixel_count * p.row_count * particle->image_count;
                work->pixels_fetched += pixels;
                work->products += 2 * pixels * p.column_count;
            }
        }
    }
    work->seconds += firn_clock_lap(&clock);
    return FIRN_OK;
}

firn_status firn_cpu_tilts_measure(firn_tilt_search *search, int number,
                                   const firn_tilt_pose *poses, int count, int pixel_count,
                                   float *sums, firn_error *err)
{
    (void)err;
    const firn_cpu_tilts *self = (firn_cpu_tilts *)search;
    const firn_plane *plane = self->parts->plane;
    firn_cpu_lane *lane = &self->lanes[number];
    double clock = firn_clock_seconds();
    memset(sums, 0, sizeof *sums * count * FIRN_TILT_SUM_COUNT);
    for (const firn_tilt_pose *pose = poses; pose < poses + count; pose++) {
        const firn_tilt_particle *particle = &lane->particles[pose->particle];
        for (int k = particle->first_image; k < particle->first_image + particle->image_count;
             k++) {
            const firn_turn *projection = &lane->images[k].projection;
            firn_peak_image image = {self->parts->grid,
                                     plane->box_px,
                                     plane->qx,
                                     plane->qy,
                                     plane->kx,
                                     plane->ky,
                                     firn_tilt_operands(self, lane, k)};
            firn_peak_frame frame = firn_tilt_image_frame(projection, pose);
            float own[FIRN_PEAK_SUM_COUNT];
            self->parts->kernels->measure_peak(firn_setup_reference(self->parts, pose->class_index),
                                               &image, pixel_count, &frame, own);
            FIRN_UNROLLED
            for (int i = 0; i < FIRN_TILT_SUM_COUNT; i++)
                sums[i] += firn_tilt_sum(projection, own, i);
        }
        sums += FIRN_TILT_SUM_COUNT;
        lane->work[FIRN_STAGE_FINE].pixels_fetched += (double)pixel_count * particle->image_count;
    }
    lane->work[FIRN_STAGE_FINE].seconds += firn_clock_lap(&clock);
    return FIRN_OK;
}
