#include "methods/regularisers/quarters.h"

#include "engine/schedule.h"
#include "parallel/exchange.h"

/* A map that is low-passed to --ini_high has no use for another filter. */
bool firn_filters_locally(const firn_refinement *job)
{
    const firn_settings *settings = job->settings;
    return settings->nonuniform && !settings->engine.skip_maximize &&
           !firn_schedule_filters(settings, job->model->schedule.iteration);
}

bool firn_needs_quarters(const firn_refinement *job)
{
    return firn_filters_locally(job) && !job->model->schedule.converged;
}

/* ---- Particles ---- */

/* Gives each filament, or else each image, to the quarter of its half that has fewer so far. */
static void deal(const firn_dataset *data, bool *second)
{
    const firn_particles *particles = data->particles;
    const firn_filaments *filaments = data->filaments;
    int64_t lead[2] = {0, 0}; /* [half]: of the first quarter over the second */
    for (int64_t unit = 0; unit < (filaments ? filaments->count : particles->count); unit++) {
        const int64_t *ids = filaments ? filaments->members + filaments->starts[unit] : &unit;
        int64_t count = filaments ? filaments->starts[unit + 1] - filaments->starts[unit] : 1;
        bool behind = lead[particles->half[ids[0]] - 1] > 0;
        for (int64_t i = 0; i < count; i++) {
            second[ids[i]] = behind;
            if (particles->original[ids[i]] == ids[i])
                lead[particles->half[ids[i]] - 1] += behind ? -1 : 1;
        }
    }
    for (int64_t id = 0; id < particles->count; id++)
        second[id] = second[particles->original[id]];
}

firn_status firn_quarters_choose(const firn_dataset *data, int quarter, bool *chosen,
                                 int64_t *count, firn_error *err)
{
    const firn_particles *particles = data->particles;
    int64_t sizes[2][2] = {0};
    deal(data, chosen);
    for (int64_t id = 0; id < particles->count; id++) {
        sizes[particles->half[id] - 1][chosen[id]]++;
        chosen[id] = chosen[id] == quarter;
    }
    for (int h = 0; h < 2; h++)
        if (sizes[h][0] == 0 || sizes[h][1] == 0)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s': --nonuniform splits each half set in two, but half set %d has "
                             "only one %s",
                             particles->path, h + 1, data->filaments ? "filament" : "image");
    *count = sizes[0][quarter] + sizes[1][quarter];
    return FIRN_OK;
}

/* ---- Sums ---- */

void firn_quarters_swap(firn_refinement *job, int half)
{
    firn_sums *other = job->quarter_sums[half];
    job->quarter_sums[half] = job->sums[half];
    job->sums[half] = other;
}

firn_status firn_quarters_set_aside(firn_refinement *job, firn_error *err)
{
    FIRN_TRY(firn_refinement_add_sums(job, err));
    for (int h = 0; h < 2 && job->device; h++) {
        if (firn_exchange_owner(job->exchange, 0) == job->team->rank)
            firn_quarters_swap(job, h);
        job->device->backend->clear_sums(job->device, job->sums[h]);
    }
    firn_exchange_borrow_threads(job->exchange, false);
    return firn_refinement_agree(job, FIRN_COST_REFERENCES, "keeping the quarter sets' sums",
                                 FIRN_OK, err);
}
