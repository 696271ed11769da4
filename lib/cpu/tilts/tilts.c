/* Opening and closing a search among tilt stacks. */
#include "cpu/cpu.h"
#include "cpu/probe.h"
#include "cpu/tilts/lane.h"

/* The particles of a lane share each turned reference of the screen. Without a screen a lane has
 * one, whose images then stay in the cache. */
enum { SCREENED_PARTICLES = 16, LANE_BYTES = 96 << 20 };

static void carve_lane(const firn_cpu_tilts *self, int thread, firn_carver *carver,
                       firn_cpu_lane *lane)
{
    const firn_cpu_plan *plan = &self->expectation->plan;
    const firn_tilt_setup *setup = &self->setup;
    int box = self->parts->plane->box_px;
    int64_t size = self->base.lane_size, images = size * setup->most_images;
    int64_t pixels = (int64_t)firn_tile_count(self->parts->plane->count) * FIRN_TILE;
    FIRN_CARVE(carver, lane->particles, size);
    FIRN_CARVE(carver, lane->images, images);
    FIRN_CARVE(carver, lane->tiles, images * self->tile_count);
    FIRN_CARVE(carver, lane->operands, images * self->alignment_tile_count);
    FIRN_CARVE(carver, lane->totals, size * firn_tilt_total_count(box));
    FIRN_CARVE(carver, lane->merged, size * (int64_t)firn_volume_voxels(setup->screen.grid));
    FIRN_CARVE(carver, lane->raw, (int64_t)setup->most_images * box * box);
    FIRN_CARVE(carver, lane->transfer, pixels);
    FIRN_CARVE(carver, lane->rates, pixels);
    FIRN_CARVE(carver, lane->by_pixel, pixels);
    FIRN_CARVE(carver, lane->member.shell_power, box / 2 + 1);
    FIRN_CARVE(carver, lane->points, setup->most_shifts);
    FIRN_CARVE(carver, lane->terms, setup->most_shifts);
    FIRN_CARVE(carver, lane->shifted, FIRN_TILT_COLUMNS);
    FIRN_CARVE(carver, lane->crosses, FIRN_TILT_ROWS * FIRN_TILT_COLUMNS);
    FIRN_CARVE(carver, lane->panel, 2L * FIRN_MOST_LANES * setup->screen.voxel_count);
    firn_preparer_carve(&plan->preparation, carver, &lane->preparer);
    firn_inserter_carve(&plan->insertion, thread, &lane->member,
                        &lane->work[FIRN_STAGE_BACKPROJECT], carver, &lane->inserter);
    lane->preparer.transfer = lane->transfer;
    lane->inserter.points = lane->points;
    lane->rates_bfactor = NAN;
}

static firn_status list_merged_pixels(firn_cpu_tilts *self, firn_error *err)
{
    const firn_plane *plane = self->parts->plane;
    int padded = firn_tile_count(plane->coarse_count) * FIRN_TILE;
    float padding = (float)self->parts->grid.padding;
    FIRN_TRY(FIRN_TAKE(self->parts->pool, self->merged_qx, padded, err));
    FIRN_TRY(FIRN_TAKE(self->parts->pool, self->merged_qy, padded, err));
    FIRN_TRY(FIRN_TAKE(self->parts->pool, self->merged_share, padded, err));
    for (int i = 0; i < plane->coarse_count; i++) {
        float x = plane->qx[i] / padding, y = plane->qy[i] / padding;
        self->merged_share[i] = hypotf(x, y) <= (float)self->setup.screen.radius ? 1 : 0;
        self->merged_qx[i] = self->merged_share[i] * x;
        self->merged_qy[i] = self->merged_share[i] * y;
    }
    return FIRN_OK;
}

static firn_status make_plan(firn_cpu_tilts *self, firn_error *err)
{
    firn_expectation *expectation = self->expectation;
    firn_cpu_plan *plan = &expectation->plan;
    for (int c = 0; c < self->search.imaging.class_count; c++)
        if (self->search.class_active[c])
            FIRN_TRY(firn_cpu_need_sums(&expectation->device, self->search.sums[c], err));
    firn_expectation_start_plan(expectation, &self->search);
    FIRN_TRY(
        firn_preparation_plan(&plan->setup, &expectation->image_plans, &plan->preparation, err));
    FIRN_TRY(firn_insertion_plan(&plan->setup, expectation->copies, &plan->insertion, err));
    FIRN_TRY(list_merged_pixels(self, err));
    self->tile_count = plan->insertion.tile_count;
    self->alignment_tile_count = firn_tile_count(plan->setup.plane->alignment_count);

    int64_t bytes = (int64_t)(sizeof(firn_insert_tile) + sizeof(firn_sum_tile)) * self->tile_count *
                    self->setup.most_images;
    self->base.lane_size =
        self->setup.screen.radius > 0
            ? (int)firn_most(1, firn_least(SCREENED_PARTICLES, LANE_BYTES / bytes))
            : 1;
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(self->lanes, plan->setup.thread_count, err));
    for (int i = 0; i < plan->setup.thread_count; i++) {
        firn_cpu_lane *lane = &self->lanes[self->base.lane_count++];
        firn_carver measure = {0};
        *lane = (firn_cpu_lane){0};
        carve_lane(self, i, &measure, lane);
        FIRN_TRY(firn_buffer_reserve(&lane->memory, (int64_t)measure.used, 1, err));
        carve_lane(self, i, &(firn_carver){.memory = lane->memory.memory}, lane);
    }
    return FIRN_OK;
}

static firn_status close_search(firn_tilt_search *search, bool failed, firn_error *err)
{
    (void)err;
    firn_cpu_tilts *self = (firn_cpu_tilts *)search;
    firn_expectation *expectation = self->expectation;
    if (!failed)
        firn_expectation_merge_copies(expectation);
    expectation->searching = failed;
    for (firn_cpu_lane *lane = self->lanes; lane < self->lanes + search->lane_count; lane++) {
        for (int stage = 0; stage < FIRN_STAGE_COUNT; stage++)
            firn_work_add(&expectation->work[stage], lane->work[stage], 1.0 / search->lane_count);
        firn_buffer_release(&lane->memory);
    }
    firn_pool_release(&expectation->pool);
    free(self->lanes);
    free(self);
    return FIRN_OK;
}

static firn_status expect_images(firn_tilt_search *search, int count, firn_error *err)
{
    return firn_expectation_keep_sums_precise(((firn_cpu_tilts *)search)->expectation, count, err);
}

firn_status firn_cpu_open_tilts(firn_device *device, const firn_tilt_setup *setup,
                                firn_tilt_search **out, firn_error *err)
{
    static const firn_tilt_operations operations = {
        close_search,         expect_images,          firn_cpu_tilts_prepare, firn_cpu_tilts_screen,
        firn_cpu_tilts_score, firn_cpu_tilts_measure, firn_cpu_tilts_insert};
    firn_cpu_tilts *self = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(self, 1, err));
    *self = (firn_cpu_tilts){
        {&operations, 0, 0}, (firn_expectation *)device, *setup, *setup->search, .lanes = NULL};
    self->parts = &self->expectation->plan.setup;
    self->search.shift_count = setup->most_shifts;
    self->search.grid.oversampling = 0;
    self->search.particle_count *= setup->most_images;
    firn_status status = make_plan(self, err);
    if (status == FIRN_OK)
        *out = &self->base;
    else
        close_search(&self->base, true, err);
    return status;
}
