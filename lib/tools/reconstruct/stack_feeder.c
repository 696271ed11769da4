#include "tools/reconstruct/stack_feeder.h"

#include <inttypes.h>
#include <omp.h>
#include <unistd.h>

#include "base/alloc.h"
#include "io/mrc.h"

enum { IMAGES_PER_THREAD = 16 };

typedef struct {
    firn_feeder base;
    firn_stack_plan plan;
    firn_benches *benches;
    float *images;
    firn_mrc_writer *writer;
    const char *path;   /* of the writer */
    int64_t pixels;     /* in each of its images */
    const int64_t *ids; /* of the batch */
} stacker;

static firn_status close_stack(stacker *self, firn_error *err)
{
    firn_mrc_writer *writer = self->writer;
    if (!writer)
        return FIRN_OK;
    self->writer = NULL;
    if (self->plan.table_path)
        (void)unlink(self->plan.table_path); /* if that fails, so will its writing */
    return firn_mrc_writer_commit(writer, err);
}

static firn_status finish(firn_feeder *feeder, firn_error *err)
{
    return close_stack((stacker *)feeder, err);
}

static firn_status open_stack(stacker *self, int group, firn_error *err)
{
    const firn_geometry *geometry = &self->plan.views->particles->optics[group].geometry;
    int box = self->plan.box_px > 0 ? self->plan.box_px : geometry->box_px;
    firn_mrc_layout layout = {.nx = box,
                              .ny = box,
                              .pixel_angstrom = geometry->pixel_angstrom,
                              .is_stack = true,
                              .float16 = self->plan.float16};
    FIRN_TRY(close_stack(self, err));
    self->path = self->plan.paths[group];
    self->pixels = (int64_t)box * box;
    return firn_mrc_writer_open(self->path, &layout, &self->writer, err);
}

static firn_status render(void *context, int index, firn_bench *bench, firn_error *err)
{
    const stacker *self = context;
    return self->plan.render(self->plan.context, self->ids[index], bench,
                             self->images + index * self->pixels, err);
}

static firn_status add(firn_feeder *feeder, const int64_t *ids, int count, firn_error *err)
{
    stacker *self = (stacker *)feeder;
    int group = self->plan.views->particles->optics_group[ids[0]];
    if (self->plan.paths[group] != self->path)
        FIRN_TRY(open_stack(self, group, err));
    self->ids = ids;
    FIRN_TRY(firn_benches_run(self->benches, count, render, self, err));
    if (!self->plan.places)
        return firn_mrc_writer_append(self->writer, self->images, count, err);
    for (int i = 0; i < count; i++)
        FIRN_TRY(firn_mrc_writer_place(self->writer, self->plan.places[ids[i]],
                                       self->images + i * self->pixels, 1, err));
    return FIRN_OK;
}

static void free_feeder(firn_feeder *feeder)
{
    stacker *self = (stacker *)feeder;
    firn_mrc_writer_discard(self->writer);
    firn_benches_free(self->benches);
    free(self->images);
    free(self);
}

firn_status firn_stack_feeder_open(const firn_stack_plan *plan, firn_feeder **out, firn_error *err)
{
    stacker *self = NULL;
    FIRN_TRY(FIRN_ALLOCATE(self, 1, err));
    *self = (stacker){.base = {IMAGES_PER_THREAD * omp_get_max_threads(), add, finish, free_feeder},
                      .plan = *plan};
    *out = &self->base;
    int64_t box = plan->box_px > 0 ? plan->box_px : plan->views->largest_box_px;
    FIRN_TRY(FIRN_ALLOCATE(self->images, self->base.batch_size * box * box, err));
    return firn_benches_create(plan->views, &self->benches, err);
}

firn_status firn_name_image(firn_table *table, int64_t row, int64_t index, const char *path,
                            firn_error *err)
{
    char *name = NULL;
    FIRN_TRY(firn_format(&name, err, "%06" PRId64 "@%s", index + 1, path));
    firn_table_set_text(table, "rlnImageName", row, name);
    free(name);
    return FIRN_OK;
}
