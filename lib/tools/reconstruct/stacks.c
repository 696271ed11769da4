#include "tools/reconstruct/stacks.h"

#include <omp.h>
#include <unistd.h>

#include "base/alloc.h"
#include "io/mrc.h"
#include "tools/common/tasks.h"

enum { IMAGES_PER_THREAD = 16 };

typedef struct {
    firn_batch_sink base;
    firn_stack_plan plan;
    float *images;
    firn_mrc_writer *writer;
    const char *path;   /* of the writer */
    int64_t pixels;     /* in each of its images */
    const int64_t *ids; /* of the batch */
} stacker;

static firn_status close_stack(firn_batch_sink *sink, firn_error *err)
{
    stacker *self = (stacker *)sink;
    firn_mrc_writer *writer = self->writer;
    if (!writer)
        return FIRN_OK;
    self->writer = NULL;
    if (self->plan.table_path)
        (void)unlink(self->plan.table_path); /* if that fails, so will its writing */
    return firn_mrc_writer_commit(writer, err);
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
    FIRN_TRY(close_stack(&self->base, err));
    self->path = self->plan.paths[group];
    self->pixels = (int64_t)box * box;
    return firn_mrc_writer_open(self->path, &layout, &self->writer, err);
}

static firn_status render(void *context, int64_t index, int thread, firn_error *err)
{
    const stacker *self = context;
    return self->plan.render(self->plan.context, self->ids[index],
                             &self->plan.views->scratch[thread],
                             self->images + index * self->pixels, err);
}

static firn_status add(firn_batch_sink *sink, const int64_t *ids, int count, firn_error *err)
{
    stacker *self = (stacker *)sink;
    int group = self->plan.views->particles->optics_group[ids[0]];
    if (self->plan.paths[group] != self->path)
        FIRN_TRY(open_stack(self, group, err));
    self->ids = ids;
    FIRN_TRY(firn_tasks_run(count, omp_get_max_threads(), render, self, err));
    if (!self->plan.places)
        return firn_mrc_writer_append(self->writer, self->images, count, err);
    for (int i = 0; i < count; i++)
        FIRN_TRY(firn_mrc_writer_place(self->writer, self->plan.places[ids[i]],
                                       self->images + i * self->pixels, 1, err));
    return FIRN_OK;
}

firn_status firn_write_stacks(const firn_stack_plan *plan, const firn_queue *queue,
                              const char *label, firn_team *team, firn_error *err)
{
    stacker self = {.base = {IMAGES_PER_THREAD * omp_get_max_threads(), add, close_stack},
                    .plan = *plan};
    int64_t box = plan->box_px > 0 ? plan->box_px : plan->views->largest_box_px;
    firn_status status = FIRN_ALLOCATE(self.images, self.base.batch_size * box * box, err);
    status = firn_queue_process(plan->views, queue, label, team, &self.base, status, err);
    firn_mrc_writer_discard(self.writer);
    free(self.images);
    return status;
}
