#include "job/bodies.h"

#include <string.h>

#include "base/alloc.h"
#include "engine/new_class.h"
#include "engine/schedule.h"
#include "engine/spectra.h"
#include "job/checkpoint/checkpoint.h"
#include "job/checkpoint/root_files.h"
#include "methods/bodies/files.h"
#include "methods/bodies/state.h"
#include "volume/filter.h"

/* The new job's iterations count from 0 again. */
static firn_status spare_consensus(const firn_settings *settings, firn_error *err)
{
    firn_error ignored;
    if (firn_root_spare_input(settings->output_root, settings->checkpoint->data_path, &ignored) ==
        FIRN_OK)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "--o %s would replace the files of the consensus; give the multi-body "
                     "refinement a folder of its own",
                     settings->output_root);
}

firn_status firn_bodies_open(firn_refinement *job, firn_map_grid grid, firn_error *err)
{
    const firn_settings *settings = job->settings;
    const firn_checkpoint *checkpoint = settings->checkpoint;
    firn_bodies *bodies = &job->bodies;
    firn_mask_target target = {
        .grid = grid,
        .map_path = firn_team_leads(job->engine.team) ? checkpoint->models[0].path : NULL,
        .origin = job->inputs.origin};
    if (settings->renewed.bodies)
        FIRN_TRY(spare_consensus(settings, err));
    FIRN_TRY_IN(firn_bodies_read(settings->bodies_path, target, bodies, err), err,
                "--multibody_masks");
    bodies->share_overlaps = settings->bodies_share_overlaps;
    for (int b = 0; b < bodies->count; b++)
        FIRN_TRY(firn_root_spare_input(settings->output_root, bodies->items[b].mask_path, err));
    if (settings->renewed.bodies)
        return FIRN_OK;
    return firn_bodies_check_count(bodies, settings->bodies_path, checkpoint->class_count,
                                   checkpoint->models[0].path, err);
}

static firn_status read_first_map(const firn_settings *settings, const firn_bodies *bodies,
                                  int half, int body, float **map, firn_error *err)
{
    const char *path = bodies->items[body].reference_path;
    firn_map_grid grid = bodies->grid;
    if (path) {
        FIRN_TRY_IN(firn_input_reference_read(settings, path, grid, false, map, NULL, err), err,
                    "rlnBodyReferenceName of body %d", body + 1);
    } else {
        firn_mrc mrc;
        FIRN_TRY(firn_checkpoint_read_map(settings->checkpoint, half, 0, &mrc, err));
        *map = mrc.values;
    }
    if (!firn_schedule_filters(&settings->engine, 0))
        return FIRN_OK;
    double shell = grid.box_px * grid.pixel_angstrom / settings->engine.initial_lowpass_angstrom;
    return firn_map_lowpass(grid.box_px, 3, shell, *map, err);
}

firn_status firn_bodies_begin_maps(firn_refinement *job, firn_error *err)
{
    firn_input_maps *maps = &job->inputs;
    int count = job->bodies.count;
    FIRN_TRY(FIRN_ALLOCATE(maps->references, (int64_t)2 * count, err));
    maps->class_count = count;
    maps->reference_count = 2 * count;
    for (int slot = 0; slot < 2 * count; slot++)
        FIRN_TRY(read_first_map(job->settings, &job->bodies, slot / count, slot % count,
                                &maps->references[slot], err));
    return FIRN_OK;
}

void firn_bodies_begin_model(firn_refinement *job)
{
    const firn_engine_options *options = &job->engine.options;
    firn_model *model = job->engine.model;
    size_t bytes = sizeof(double) * FIRN_CLASS_SPECTRUM_COUNT * model->shape.shell_count;
    firn_schedule consensus = model->schedule;
    model->schedule = firn_schedule_start(options);
    model->schedule.current_size = consensus.current_size;
    model->schedule.size_increment = consensus.size_increment;
    model->schedule.high_fsc_at_limit = consensus.high_fsc_at_limit;
    model->sampling.local = true;
    for (int h = 0; h < 2; h++) {
        firn_class_model *bodies = model->halves[h].classes;
        firn_new_class_lowpass(options, model, &bodies[0]);
        firn_spectra_summarise(model, &bodies[0]);
        for (int b = 1; b < model->shape.class_count; b++) {
            bodies[b].summary = bodies[0].summary;
            memcpy(bodies[b].ssnr, bodies[0].ssnr, bytes);
        }
    }
    firn_schedule_update_resolution(options, model);
}

firn_status firn_bodies_restore_poses(firn_refinement *job, firn_error *err)
{
    const firn_particles *particles = job->engine.data.particles;
    return firn_body_poses_read(particles->document, particles->path, job->bodies.count,
                                particles->table, firn_body_poses_of(job->engine.model), err);
}
