#include "backend/several_batch.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"

/* A device takes this much more than its share before images are moved to another. */
#define TOLERANCE 1.1

static void *run_task(void *argument)
{
    firn_subdevice *member = argument;
    member->status = member->task(member, member->context);
    return NULL;
}

firn_status firn_several_run(firn_several *self, firn_subdevice_task *task, const void *context,
                             firn_error *err)
{
    for (int m = self->count - 1; m >= 0; m--) {
        firn_subdevice *member = &self->members[m];
        member->task = task;
        member->context = context;
        member->on_thread = m > 0 && pthread_create(&member->thread, NULL, run_task, member) == 0;
        if (!member->on_thread)
            run_task(member);
    }
    firn_status status = FIRN_OK;
    self->device.busy_threads = 0;
    for (int m = 0; m < self->count; m++) {
        firn_subdevice *member = &self->members[m];
        if (member->on_thread)
            pthread_join(member->thread, NULL);
        self->device.busy_threads += member->device->busy_threads;
        if (status == FIRN_OK && member->status != FIRN_OK) {
            status = member->status;
            *err = member->err;
        }
    }
    return status;
}

/* Short runs of ids stay together, for the reader, and any large batch is divided evenly. */
static int home_of(const firn_several *self, int64_t id)
{
    uint64_t turn = (uint64_t)(id / 4) * 0x9e3779b97f4a7c15;
    return (int)((turn >> 32) * (uint64_t)self->count >> 32);
}

/* The caller frees *own. */
static firn_status list_own(firn_subdevice *member, const int64_t *ids, int count, int64_t **own,
                            int *own_count)
{
    *own_count = 0;
    FIRN_TRY(FIRN_ALLOCATE(*own, count, &member->err));
    for (int i = 0; i < count; i++)
        if (home_of(member->all, ids[i]) == member->index)
            (*own)[(*own_count)++] = ids[i];
    return FIRN_OK;
}

typedef struct {
    const int64_t *ids;
    int count, box_px;
} loading;

static firn_status load_own(firn_subdevice *member, const void *context)
{
    const loading *l = context;
    int64_t *ids = NULL;
    int count = 0;
    firn_status status = list_own(member, l->ids, l->count, &ids, &count);
    if (status == FIRN_OK && count > 0)
        status = member->device->backend->load_images(member->device, ids, count, l->box_px,
                                                      &member->err);
    free(ids);
    return status;
}

firn_status firn_several_load_images(firn_device *device, const int64_t *ids, int count, int box_px,
                                     firn_error *err)
{
    return firn_several_run((firn_several *)device, load_own, &(loading){ids, count, box_px}, err);
}

typedef struct {
    const firn_batch *batch;
    int *taker;   /* [particle] */
    double *room; /* [member]: particles that it can still take */
    firn_posterior *posteriors;
    float *residuals;
} division;

/* Devices count as equal until all have been timed. */
static void find_room(const firn_several *self, division *d)
{
    double total = 0;
    bool timed = true;
    for (int m = 0; m < self->count; m++)
        timed = timed && self->members[m].done > 0 && self->members[m].busy_s > 0;
    for (int m = 0; m < self->count; m++) {
        d->room[m] = timed ? self->members[m].done / self->members[m].busy_s : 1;
        total += d->room[m];
    }
    for (int m = 0; m < self->count; m++)
        d->room[m] *= TOLERANCE * d->batch->count / total;
}

static void divide(const firn_several *self, division *d)
{
    find_room(self, d);
    for (int i = 0; i < d->batch->count; i++) {
        int home = home_of(self, d->batch->particles[i].id);
        d->taker[i] = d->room[home] > 0 ? home : -1;
        d->room[home] -= d->taker[i] >= 0;
    }
    for (int i = 0; i < d->batch->count; i++) {
        if (d->taker[i] >= 0)
            continue;
        d->taker[i] = 0;
        for (int m = 1; m < self->count; m++)
            if (d->room[m] > d->room[d->taker[i]])
                d->taker[i] = m;
        d->room[d->taker[i]]--;
    }
}

/* One device's part of a batch. Arrays are by its particles. */
typedef struct {
    int count;
    int *places; /* in the whole batch */
    firn_batch_particle *particles;
    float *shift_prior, *residuals;
    firn_posterior *posteriors;
    int64_t *upcoming;
    int upcoming_count;
} portion;

static firn_status take_portion(firn_subdevice *member, const division *d, portion *p)
{
    const firn_batch *batch = d->batch;
    int64_t length = member->all->prior_length;
    firn_error *err = &member->err;
    FIRN_TRY(FIRN_ALLOCATE(p->places, batch->count, err));
    for (int i = 0; i < batch->count; i++)
        if (d->taker[i] == member->index)
            p->places[p->count++] = i;
    FIRN_TRY(FIRN_ALLOCATE(p->particles, p->count, err));
    FIRN_TRY(FIRN_ALLOCATE(p->shift_prior, p->count * length, err));
    FIRN_TRY(FIRN_ALLOCATE(p->posteriors, p->count, err));
    FIRN_TRY(FIRN_ALLOCATE(p->residuals, (int64_t)p->count * member->all->residual_length, err));
    for (int i = 0; i < p->count; i++) {
        p->particles[i] = batch->particles[p->places[i]];
        memcpy(p->shift_prior + i * length, batch->shift_prior + p->places[i] * length,
               (size_t)length * sizeof(float));
    }
    return list_own(member, batch->upcoming, batch->upcoming_count, &p->upcoming,
                    &p->upcoming_count);
}

static firn_status run_portion(firn_subdevice *member, const division *d, const portion *p)
{
    firn_batch batch = *d->batch;
    batch.count = p->count;
    batch.particles = p->particles;
    batch.shift_prior = p->shift_prior;
    batch.upcoming_count = p->upcoming_count;
    batch.upcoming = p->upcoming;
    double start_s = firn_clock_seconds();
    FIRN_TRY(member->device->backend->expect(member->device, &batch, p->posteriors, p->residuals,
                                             &member->err));
    member->done += p->count;
    member->busy_s += firn_clock_seconds() - start_s;

    int64_t length = member->all->residual_length;
    for (int i = 0; i < p->count; i++) {
        d->posteriors[p->places[i]] = p->posteriors[i];
        memcpy(d->residuals + p->places[i] * length, p->residuals + i * length,
               (size_t)length * sizeof(float));
    }
    return FIRN_OK;
}

static firn_status expect_own(firn_subdevice *member, const void *context)
{
    portion p = {0};
    firn_status status = take_portion(member, context, &p);
    if (status == FIRN_OK && p.count > 0)
        status = run_portion(member, context, &p);
    free(p.places);
    free(p.particles);
    free(p.shift_prior);
    free(p.posteriors);
    free(p.residuals);
    free(p.upcoming);
    return status;
}

firn_status firn_several_expect(firn_device *device, const firn_batch *batch,
                                firn_posterior *posteriors, float *residuals, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    division d = {.batch = batch};
    d.posteriors = posteriors;
    d.residuals = residuals;
    firn_status status = FIRN_ALLOCATE(d.taker, batch->count, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(d.room, self->count, err);
    if (status == FIRN_OK) {
        divide(self, &d);
        status = firn_several_run(self, expect_own, &d, err);
    }
    free(d.taker);
    free(d.room);
    return status;
}
