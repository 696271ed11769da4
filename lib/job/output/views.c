#include "job/output/views.h"

#include "base/alloc.h"
#include "base/log.h"
#include "engine/views.h"
#include "methods/bodies/state.h"
#include "methods/helix/state.h"
#include "report/directions.h"

/* Hardly any direction is this much better than the whole, so the transforms stop there. */
#define FARTHEST_DIRECTION 1.5

typedef struct {
    firn_fourier *transforms[2];
    firn_cones cones;
    firn_star *star;
    char *path;
} work;

static firn_status measure(const firn_settings *settings, const firn_model *model, work *w,
                           firn_error *err)
{
    int box = model->shape.box_px;
    int last =
        (int)firn_least((int)(FARTHEST_DIRECTION * model->schedule.resolution_shell) + 4, box / 2);
    for (int h = 0; h < 2; h++) {
        FIRN_TRY(firn_fourier_create(box, 3, &w->transforms[h], err));
        firn_fourier_forward_within(w->transforms[h], model->halves[h].classes[0].unfiltered,
                                    firn_fourier_ball(w->transforms[h], firn_shell_end(last)));
    }
    FIRN_TRY(firn_cones_measure(w->transforms[0], w->transforms[1], last, &w->cones, err));
    firn_direction_findings findings = {.cones = &w->cones,
                                        .pixel_angstrom = model->shape.pixel_angstrom,
                                        .from_poses = !model->shape.has_tilts,
                                        .helical = settings->helix.enabled};
    firn_view_copies copies = {settings->symmetry,
                               firn_helix_has_symmetry(&settings->helix) ? settings->helix.asu_count
                                                                         : 1,
                               firn_helix_of_class(model, 0).twist_deg};
    FIRN_TRY(findings.from_poses ? firn_coverage_of_views(
                                       firn_assigned_direction, model->assignments,
                                       model->shape.particle_count, copies, &findings.coverage, err)
                                 : firn_cones_coverage(&w->cones, model->schedule.resolution_shell,
                                                       &findings.coverage, err));
    FIRN_TRY(firn_star_create(&w->star, err));
    FIRN_TRY(firn_directions_add_blocks(&findings, w->star, err));
    firn_directions_log(w->star);
    FIRN_TRY(firn_format(&w->path, err, "%s_views.star", settings->output_root));
    return firn_star_write(w->star, w->path, err);
}

firn_status firn_output_write_views(const firn_settings *settings, const firn_model *model,
                                    firn_error *err)
{
    if (firn_bodies_of(model)) /* they have the views of their consensus */
        return FIRN_OK;
    work w = {0};
    firn_status status = measure(settings, model, &w, err);
    firn_fourier_free(w.transforms[0]);
    firn_fourier_free(w.transforms[1]);
    firn_cones_release(&w.cones);
    firn_star_free(w.star);
    free(w.path);
    if (status != FIRN_NO_MEMORY)
        return status;
    firn_log_warning("the job gives no verdict on its views: %s", err->message);
    return FIRN_OK;
}
