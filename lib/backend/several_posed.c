/* backend/posed.h on several devices. Each image always goes to the same one, which keeps it. */
#include <string.h>

#include "backend/posed.h"
#include "backend/several_batch.h"

typedef struct {
    firn_posed_images base;
    firn_posed_setup setup; /* of the members */
    firn_posed_images *parts[];
} several_images;

/* It has either products or an insertion. */
typedef struct {
    const several_images *self;
    const firn_posed_terms *terms;
    const firn_posed_particle *particles;
    int count;
    float *products;
    const firn_posed_insertion *insertion;
    pthread_mutex_t *lock; /* of the insertion's sums and power */
} call;

/* A member's particles. */
typedef struct {
    int count;
    int *places; /* in the call */
    firn_posed_particle *particles;
} part;

static void *copy_rows(firn_subdevice *member, const part *own, const void *rows, size_t row_bytes)
{
    char *copy = firn_pool_take(&member->pool, own->count, row_bytes, &member->err);
    for (int i = 0; copy && i < own->count; i++)
        memcpy(copy + row_bytes * (size_t)i,
               (const char *)rows + row_bytes * (size_t)own->places[i], row_bytes);
    return copy;
}

static firn_status multiply_part(firn_subdevice *member, const call *c, const part *own)
{
    firn_posed_images *images = c->self->parts[member->index];
    int64_t length = firn_product_count(c->terms);
    float *products = NULL;
    FIRN_TRY(FIRN_TAKE(&member->pool, products, own->count * length, &member->err));
    FIRN_TRY(images->operations->multiply(images, c->terms, own->particles, own->count, products,
                                          &member->err));
    for (int i = 0; i < own->count; i++)
        memcpy(c->products + own->places[i] * length, products + i * length,
               (size_t)length * sizeof *products);
    return FIRN_OK;
}

static firn_status insert_part(firn_subdevice *member, const call *c, const part *own)
{
    firn_posed_images *images = c->self->parts[member->index];
    const firn_posed_insertion *all = c->insertion;
    firn_posed_insertion mine = *all;
    int64_t voxels = (int64_t)firn_volume_voxels(all->grid);
    int64_t bins = all->power ? c->self->setup.group_count * c->self->setup.shell_count : 0;
    mine.coefficients =
        copy_rows(member, own, all->coefficients, firn_term_count(c->terms) * sizeof(float));
    if (all->target_count > 0)
        mine.shares = copy_rows(member, own, all->shares, all->target_count * sizeof *all->shares);
    if (!mine.coefficients || (all->target_count > 0 && !mine.shares))
        return FIRN_NO_MEMORY;
    for (int t = 0; t < all->target_count; t++)
        FIRN_TRY(FIRN_TAKE(&member->pool, mine.sums[t], voxels, &member->err));
    if (all->power)
        FIRN_TRY(FIRN_TAKE(&member->pool, mine.power, bins, &member->err));
    FIRN_TRY(images->operations->insert(images, c->terms, own->particles, own->count, &mine,
                                        &member->err));
    pthread_mutex_lock(c->lock);
    for (int t = 0; t < all->target_count; t++)
        firn_posed_add_sums(all->sums[t], mine.sums[t], voxels);
    for (int64_t i = 0; i < bins; i++)
        all->power[i] += mine.power[i];
    pthread_mutex_unlock(c->lock);
    return FIRN_OK;
}

static firn_status do_part(firn_subdevice *member, const void *context)
{
    const call *c = context;
    part own = {0};
    FIRN_TRY(FIRN_TAKE(&member->pool, own.places, c->count, &member->err));
    for (int i = 0; i < c->count; i++)
        if (firn_several_home(member->all, c->particles[i].id) == member->index)
            own.places[own.count++] = i;
    own.particles = copy_rows(member, &own, c->particles, sizeof *c->particles);
    FIRN_TRY(firn_allocation_status(own.particles));
    return c->insertion ? insert_part(member, c, &own) : multiply_part(member, c, &own);
}

static firn_status multiply(firn_posed_images *images, const firn_posed_terms *terms,
                            const firn_posed_particle *particles, int count, float *products,
                            firn_error *err)
{
    call c = {(several_images *)images, terms, particles, count, .products = products};
    return firn_several_run((firn_several *)images->device, do_part, &c, err);
}

static firn_status insert(firn_posed_images *images, const firn_posed_terms *terms,
                          const firn_posed_particle *particles, int count,
                          const firn_posed_insertion *insertion, firn_error *err)
{
    for (int t = 0; t < insertion->target_count; t++)
        memset(insertion->sums[t], 0, firn_volume_voxels(insertion->grid) * sizeof(firn_sum));
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    call c = {(several_images *)images, terms,        particles, count,
              .insertion = insertion,   .lock = &lock};
    return firn_several_run((firn_several *)images->device, do_part, &c, err);
}

static void close_images(firn_posed_images *images)
{
    several_images *self = (several_images *)images;
    for (int m = 0; m < ((firn_several *)images->device)->count; m++)
        if (self->parts[m])
            self->parts[m]->operations->close(self->parts[m]);
    free(self);
}

firn_status firn_several_open_posed(firn_device *device, const firn_posed_setup *setup,
                                    firn_posed_images **out, firn_error *err)
{
    static const firn_posed_operations operations = {close_images, multiply, insert};
    const firn_several *all = (firn_several *)device;
    *out = NULL;
    several_images *self =
        firn_allocate(1, sizeof *self + (size_t)all->count * sizeof(firn_posed_images *), err);
    FIRN_TRY(firn_allocation_status(self));
    self->base = (firn_posed_images){&operations, device};
    self->setup = *setup;
    self->setup.host_bytes /= all->count;
    firn_status status = FIRN_OK;
    for (int m = 0; m < all->count && status == FIRN_OK; m++) {
        firn_device *member = all->members[m].device;
        status = member->backend->open_posed(member, &self->setup, &self->parts[m], err);
    }
    if (status == FIRN_OK)
        *out = &self->base;
    else
        close_images(&self->base);
    return status;
}
