#include "tests/backend/search_run.h"

static const firn_complex *central_section(cube reference)
{
    size_t count = reference.size / 3;
    firn_complex *section = SCRATCH(firn_complex, count);
    const double complex *values = reference.values + count;
    for (size_t i = 0; i < count; i++)
        section[i] = (firn_complex){(float)creal(values[i]), (float)cimag(values[i])};
    return section;
}

firn_search *search_on(const firn_device *device, const scene *s)
{
    int first = s->recipe.second_half ? s->recipe.class_count : 0;
    firn_search *search = SCRATCH(firn_search, 1);
    *search = s->search;
    search->imaging.references =
        s->search.sums ? s->search.imaging.references : references_on(device) + first;
    search->sums = s->search.sums ? s->search.sums : sums_on(device) + first;
    search->subtraction.references = search->imaging.references;
    return search;
}

void set_references(firn_device *device, const scene *s)
{
    double *power = SCRATCH(double, s->recipe.box_px / 2 + 1);
    for (int c = 0; c < s->recipe.class_count; c++) {
        firn_reference *reference = search_on(device, s)->imaging.references[c];
        if (!s->search.class_active[c])
            continue;
        if (s->job.is_2d)
            ON_DEVICE(device, set_planar_reference, reference, central_section(reference_of(s, c)));
        else
            ON_DEVICE(device, set_reference, reference, s->maps[c], power);
        if (s->recipe.zero_centre || s->recipe.axial_gain)
            ON_DEVICE(device, filter_reference, reference, &s->filter);
    }
}

void begin_iteration(firn_device *device, const scene *s)
{
    ON_DEVICE(device, begin_iteration, s->recipe.current_size);
    set_references(device, s);
}

int64_t *ids_of(const scene *s)
{
    int64_t *ids = SCRATCH(int64_t, s->batch.count);
    for (int i = 0; i < s->batch.count; i++)
        ids[i] = s->batch.particles[i].id;
    return ids;
}

firn_device *with_images(firn_device *device, const scene *s)
{
    ON_DEVICE(device, load_images, ids_of(s), (s->batch.count + 1) / 2, s->geometry.box_px);
    if (s->search.separate_insertion)
        ON_DEVICE(device, load_images, &s->batch.particles[1].inserted_id, 1, s->geometry.box_px);
    return device;
}

void search_particles(firn_device *device, const scene *s, int first, int end, outcome *o)
{
    const int64_t *ids = ids_of(s);
    firn_search *search = search_on(device, s);
    search->class_shift_sums = s->recipe.class_shift_sums ? o->class_shift_sums : NULL;
    ON_DEVICE(device, begin_search, search);
    for (; first < end; first += s->recipe.batch_size) {
        firn_batch batch = s->batch;
        batch.count = (int)fmin(s->recipe.batch_size, end - first);
        batch.particles += first;
        batch.shift_prior += first * shift_priors_per_particle(s);
        batch.upcoming = ids + first + batch.count;
        batch.upcoming_count = (int)fmin(2, end - first - batch.count);
        float *residuals = SCRATCH(float, batch.count * s->shell_count);
        memset(residuals, 0xff, (size_t)batch.count * s->shell_count * sizeof *residuals);
        ON_DEVICE(device, expect, &batch, o->posteriors + first, residuals);
        for (int i = 0; i < batch.count * s->shell_count; i++)
            o->residuals[first * s->shell_count + i] = residuals[i];
    }
    ON_DEVICE(device, end_search, o->direction_weights);
}

void collect_sums(firn_device *device, const scene *s, outcome *o)
{
    for (int c = 0; c < s->recipe.class_count; c++) {
        firn_sums *handle = search_on(device, s)->sums[c];
        if (!s->job.is_2d)
            ON_DEVICE(device, complete_sums, handle, NULL, 0);
        plain_sums sums = read_device_sums(device, handle, s->grid);
        o->sums[c] = s->job.is_2d ? plain_complete(sums, NULL, 0) : sums;
    }
}

outcome run_iteration(firn_device *device, const scene *s)
{
    outcome o = empty_outcome(s);
    begin_iteration(device, s);
    search_particles(device, s, 0, s->batch.count, &o);
    collect_sums(device, s, &o);
    return o;
}

outcome run_on(firn_device *device, const scene *s)
{
    return run_iteration(with_images(device, s), s);
}
