/* backend/tilts.h on several devices, whose lanes take turns. */
#include "backend/several_batch.h"
#include "backend/tilts.h"

typedef struct {
    firn_tilt_search base;
    int count;
    firn_tilt_search *parts[]; /* [member] */
} searches;

static firn_tilt_search *part_of(firn_tilt_search *search, int lane)
{
    return ((searches *)search)->parts[lane % ((searches *)search)->count];
}

/* Calls an operation on the device that has the lane. */
#define CALL(operation, ...)                                                                       \
    part_of(search, lane)                                                                          \
        ->operations->operation(part_of(search, lane), lane / ((searches *)search)->count,         \
                                __VA_ARGS__)

static firn_status close_all(firn_tilt_search *search, bool failed, firn_error *err)
{
    searches *self = (searches *)search;
    firn_status status = FIRN_OK;
    for (int m = 0; m < self->count; m++) {
        firn_error ignored;
        firn_status closed = self->parts[m]->operations->close(self->parts[m], failed,
                                                               status == FIRN_OK ? err : &ignored);
        status = status == FIRN_OK ? closed : status;
    }
    free(self);
    return status;
}

static firn_status expect_images(firn_tilt_search *search, int count, firn_error *err)
{
    searches *self = (searches *)search;
    for (int m = 0; m < self->count; m++)
        FIRN_TRY(
            self->parts[m]->operations->expect_images(self->parts[m], count / self->count, err));
    return FIRN_OK;
}

static firn_status prepare(firn_tilt_search *search, int lane, const firn_tilt_particle *particles,
                           int count, const firn_tilt_image *images, firn_error *err)
{
    return CALL(prepare, particles, count, images, err);
}

static firn_status screen(firn_tilt_search *search, int lane, int class_index,
                          const float *shift_priors, float *peaks, firn_error *err)
{
    return CALL(screen, class_index, shift_priors, peaks, err);
}

static firn_status score(firn_tilt_search *search, int lane, const firn_tilt_scoring *scoring,
                         float *scores, firn_error *err)
{
    return CALL(score, scoring, scores, err);
}

static firn_status measure(firn_tilt_search *search, int lane, const firn_tilt_pose *poses,
                           int count, int pixel_count, float *sums, firn_error *err)
{
    return CALL(measure, poses, count, pixel_count, sums, err);
}

static firn_status insert(firn_tilt_search *search, int lane, const firn_tilt_insertion *insertion,
                          float *totals, firn_error *err)
{
    return CALL(insert, insertion, totals, err);
}

firn_status firn_several_open_tilts(firn_device *device, const firn_tilt_setup *setup,
                                    firn_tilt_search **out, firn_error *err)
{
    static const firn_tilt_operations operations = {close_all, expect_images, prepare, screen,
                                                    score,     measure,       insert};
    firn_several *all = (firn_several *)device;
    searches *self = calloc(1, sizeof *self + (size_t)all->count * sizeof(firn_tilt_search *));
    *out = NULL;
    if (!self)
        return firn_fail(err, FIRN_NO_MEMORY, "out of host memory for a search");
    int64_t lanes = INT32_MAX, size = INT32_MAX;
    for (firn_subdevice *member = all->members; member < all->members + all->count; member++) {
        firn_tilt_setup own = *setup;
        firn_tilt_search **part = &self->parts[self->count];
        own.search = firn_several_share_search(member, setup->search);
        own.thread_count = (setup->thread_count + all->count - 1) / all->count;
        firn_status status = member->device->backend->open_tilts(member->device, &own, part, err);
        if (status != FIRN_OK) {
            close_all(&self->base, true, &(firn_error){0});
            return status;
        }
        self->count++;
        lanes = firn_least(lanes, (*part)->lane_count);
        size = firn_least(size, (*part)->lane_size);
    }
    self->base = (firn_tilt_search){&operations, (int)(lanes * self->count), (int)size};
    *out = &self->base;
    return FIRN_OK;
}
