#include "methods/class2d/references.h"

#include "base/alloc.h"

typedef struct {
    const firn_refinement *job;
    firn_iteration *step;
    int zero_radius;
} request;

static firn_complex *section_of(const request *r, int class_index)
{
    return r->step->sections + class_index * firn_host_voxels(r->job->workshop.grid);
}

static firn_status transform_class(void *context, int c, firn_bench *bench)
{
    const request *r = context;
    const firn_model *model = r->job->model;
    firn_volume_grid grid = r->job->workshop.grid;
    firn_complex *section = section_of(r, c);
    double *power = r->step->reference_power + (int64_t)c * model->shape.shell_count;
    FIRN_TRY(firn_padded_analyse(bench->padded, model->halves[0].classes[c].map, true, grid,
                                 section, &bench->err));
    firn_padded_power(bench->padded, grid, section, power);
    firn_padded_filter(grid, &(firn_reference_filter){.zero_radius = r->zero_radius}, section);
    return FIRN_OK;
}

static firn_status set_references(request *r, int *classes, firn_error *err)
{
    const firn_refinement *job = r->job;
    int class_count = job->model->shape.class_count, count = 0;
    for (int c = 0; c < class_count; c++)
        if (r->step->searched[c])
            classes[count++] = c;
    FIRN_TRY(firn_workshop_run(&job->workshop, classes, count, NULL, transform_class, r, err));
    for (int i = 0; i < count; i++)
        FIRN_TRY(job->device->backend->set_planar_reference(
            job->device, job->references[classes[i]], section_of(r, classes[i]), err));
    return FIRN_OK;
}

firn_status firn_planar_set_references(const firn_refinement *job, firn_iteration *step,
                                       int zero_radius, firn_error *err)
{
    int class_count = job->model->shape.class_count, *classes = NULL;
    FIRN_TRY(
        FIRN_ALLOCATE(step->sections, class_count * firn_host_voxels(job->workshop.grid), err));
    FIRN_TRY(FIRN_ALLOCATE(classes, class_count, err));
    firn_status status = set_references(&(request){job, step, zero_radius}, classes, err);
    free(classes);
    return status;
}
