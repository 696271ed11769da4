#include "methods/regularisers/quarters.h"

#include "base/alloc.h"
#include "engine/expectation.h"

/* ---- Particles ---- */

/* Gives each filament, or else each image, to the quarter of its half that has fewer so far. */
static void deal(const firn_particles *particles, const firn_filaments *filaments, bool *second)
{
    int64_t lead[2] = {0, 0}; /* [half]: of the first quarter over the second */
    for (int64_t unit = 0; unit < (filaments ? filaments->count : particles->count); unit++) {
        const int64_t *ids = filaments ? filaments->members + filaments->starts[unit] : &unit;
        int64_t count = filaments ? filaments->starts[unit + 1] - filaments->starts[unit] : 1;
        bool behind = lead[particles->half[ids[0]] - 1] > 0;
        for (int64_t i = 0; i < count; i++) {
            second[ids[i]] = behind;
            if (particles->first_fixed_copy[ids[i]] == ids[i])
                lead[particles->half[ids[i]] - 1] += behind ? -1 : 1;
        }
    }
    for (int64_t id = 0; id < particles->count; id++)
        second[id] = second[particles->first_fixed_copy[id]];
}

firn_status firn_quarters_choose(const firn_particles *particles, const firn_filaments *filaments,
                                 int quarter, bool *chosen, int64_t *count, firn_error *err)
{
    int64_t sizes[2][2] = {0};
    deal(particles, filaments, chosen);
    for (int64_t id = 0; id < particles->count; id++) {
        sizes[particles->half[id] - 1][chosen[id]]++;
        chosen[id] = chosen[id] == quarter;
    }
    for (int h = 0; h < 2; h++)
        if (sizes[h][0] == 0 || sizes[h][1] == 0)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s': --nonuniform splits each half set in two, but half set %d has "
                             "only one %s",
                             particles->path, h + 1, filaments ? "filament" : "image");
    *count = sizes[0][quarter] + sizes[1][quarter];
    return FIRN_OK;
}

/* ---- The search ---- */

/* Collective. */
static firn_status search_quarter(const firn_quarters *quarters, firn_engine *engine,
                                  firn_iteration *step, int quarter, firn_error *err)
{
    firn_schedule *schedule = &engine->model->schedule;
    bool *chosen = NULL;
    firn_status status = FIRN_ALLOCATE(chosen, engine->data.particles->count, err);
    if (status == FIRN_OK)
        status = firn_quarters_choose(engine->data.particles, quarters->filaments, quarter, chosen,
                                      &schedule->subset_size, err);
    status = firn_engine_agree(engine, FIRN_COST_EXPECT_OTHER, "making quarters", status, err);
    if (status == FIRN_OK)
        status = firn_expect_chosen(engine, step, chosen, err);
    schedule->subset_size = 0;
    free(chosen);
    return status;
}

static bool owns_half(const firn_engine *engine, int half)
{
    return firn_exchange_half_owner(engine->exchange, half, 0) == engine->team->rank;
}

/* A half's owner keeps the sums so far, and goes on with empty ones like every other worker. */
static firn_status set_aside(firn_quarters *quarters, const firn_engine *engine, firn_error *err)
{
    firn_device *device = engine->device;
    for (int h = 0; h < 2; h++) {
        if (!owns_half(engine, h))
            continue;
        if (!quarters->sums[h])
            FIRN_TRY(device->backend->create_sums(device, &quarters->sums[h], err));
        firn_sums *empty = quarters->sums[h];
        quarters->sums[h] = engine->sums[h];
        engine->sums[h] = empty;
        device->backend->clear_sums(device, empty);
    }
    return FIRN_OK;
}

firn_status firn_quarters_search(void *self, firn_engine *engine, firn_iteration *step,
                                 firn_error *err)
{
    firn_quarters *quarters = self;
    firn_device *device = engine->device;
    FIRN_TRY(search_quarter(quarters, engine, step, 0, err));
    FIRN_TRY(firn_iteration_add_sums(engine, step, err));
    firn_exchange_borrow_threads(engine->exchange, false);
    firn_status status = set_aside(quarters, engine, err);
    FIRN_TRY(
        firn_engine_agree(engine, FIRN_COST_EXPECT_OTHER, "keeping the quarters", status, err));
    FIRN_TRY(search_quarter(quarters, engine, step, 1, err));
    for (int h = 0; status == FIRN_OK && h < 2; h++)
        if (owns_half(engine, h))
            status = device->backend->add_sums(device, engine->sums[h], quarters->sums[h], err);
    return firn_engine_agree(engine, FIRN_COST_EXPECT_OTHER, "adding the quarters", status, err);
}
