/* Views from all sides, without which a component is whatever fills the gaps of the mean. */
#include "engine/views.h"
#include "base/log.h"
#include "base/random.h"
#include "engine/particle.h"
#include "methods/bodies/files.h"
#include "tools/variability/state.h"
#include "volume/views/coverage.h"

/* A segment's priors for tilt and psi hold only for its turns about z. */
static int list_turns(const firn_symmetry *group, const firn_table *table, int *turns)
{
    bool has_priors =
        firn_table_has(table, "rlnAngleTiltPrior") || firn_table_has(table, "rlnAnglePsiPrior");
    int count = 0;
    for (int i = 0; i < group->order; i++)
        if (!has_priors || group->operators[i].m[2][2] > 1 - 1e-6)
            turns[count++] = i;
    return count;
}

/* A refinement keeps its poses within the asymmetric unit, and its symmetry fills in the other
 * views. Here each particle takes any of its equivalent poses, in the table too. */
static firn_status spread(firn_variability *v, firn_error *err)
{
    firn_particles *particles = v->data.particles;
    const firn_symmetry *group = v->refined_symmetry;
    int *turns = NULL;
    double *rot_deg = NULL, *tilt_deg = NULL, *psi_deg = NULL;
    FIRN_TRY(FIRN_TAKE(&v->pool, turns, group->order, err));
    int count = list_turns(group, particles->table, turns);
    firn_body_poses_remove(particles->document);
    firn_table_remove(particles->table, "rlnAngleRotPrior");
    FIRN_TRY(firn_table_edit_reals(particles->table, "rlnAngleRot", &rot_deg, err));
    FIRN_TRY(firn_table_edit_reals(particles->table, "rlnAngleTilt", &tilt_deg, err));
    FIRN_TRY(firn_table_edit_reals(particles->table, "rlnAnglePsi", &psi_deg, err));
    for (int64_t id = 0; id < particles->count; id++) {
        firn_assignment *pose = &v->poses[id];
        firn_draw_key key = {(uint32_t)v->job->random_seed, FIRN_DRAW_FIRST_ANGLES, 0, id};
        firn_matrix given = firn_euler_to_matrix(firn_assignment_angles(pose));
        firn_matrix mate =
            firn_symmetry_mate(group, turns[(int)(count * firn_random_uniform(key, 0))], &given);
        firn_euler angles = firn_matrix_to_euler(&mate);
        pose->rot_deg = rot_deg[id] = angles.rot_deg;
        pose->tilt_deg = tilt_deg[id] = angles.tilt_deg;
        pose->psi_deg = psi_deg[id] = angles.psi_deg;
    }
    firn_log_note("the refinement had the symmetry %s, so each particle takes one of its "
                  "equivalent poses at random. With --sym %s, changes that keep the symmetry are "
                  "found more surely",
                  group->name, group->name);
    return FIRN_OK;
}

firn_status firn_variability_check_views(firn_variability *v, firn_error *err)
{
    const firn_particles *particles = v->data.particles;
    firn_coverage coverage;
    if (v->refined_symmetry && v->refined_symmetry->order > v->symmetry->order)
        FIRN_TRY(spread(v, err));
    FIRN_TRY(firn_coverage_of_views(firn_assigned_direction, v->poses, particles->count,
                                    (firn_view_copies){v->job->symmetry, 1, 0}, &coverage, err));
    if (coverage.factor < FIRN_POOR_COVERAGE)
        firn_log_warning(
            "the views of '%s' leave gaps (sampling compensation factor %.2f), which "
            "distort the maps. If they were refined with a symmetry, give it as --sym, "
            "or expand it with firn_particle_symmetry_expand",
            particles->path, coverage.factor);
    return FIRN_OK;
}
