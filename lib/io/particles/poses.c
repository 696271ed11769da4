/* Whether particles have the angles that a job cannot find for itself. */
#include "io/particles/particles.h"

#define REMEDY "give the _data.star of a 3D classification or refinement"

static const char *const angle_labels[] = {"rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"};
static const char *const prior_labels[] = {"rlnAngleRotPrior", "rlnAngleTiltPrior",
                                           "rlnAnglePsiPrior", NULL};

static bool is_all_zero(const double *angles, int64_t count)
{
    for (int64_t id = 0; id < count; id++)
        if (angles[id] != 0)
            return false;
    return true;
}

/* A 2D classification writes zeros for rot and tilt, and so do some converters. */
static bool lacks_views(const firn_particles *p)
{
    return p->count > 1 && is_all_zero(p->rot_deg, p->count) && is_all_zero(p->tilt_deg, p->count);
}

/* Even particles of a single view differ in psi by more than 2 pi degrees. */
static firn_status refuse_radians(const firn_particles *p, firn_error *err)
{
    enum { FEWEST_ROWS = 20 };
    double largest_turn = 0, largest_tilt = 0;
    for (int64_t id = 0; id < p->count; id++) {
        largest_turn = fmax(largest_turn, fmax(fabs(p->rot_deg[id]), fabs(p->psi_deg[id])));
        largest_tilt = fmax(largest_tilt, fabs(p->tilt_deg[id]));
    }
    if (p->count < FEWEST_ROWS || largest_turn > 6.29 || largest_tilt > 3.15 || largest_tilt < 1)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s': no angle is beyond 2 pi, so they are in radians, not degrees; convert "
                     "them with firn_star_handler --operate rlnAngleRot --operate2 rlnAngleTilt "
                     "--operate3 rlnAnglePsi --multiply_by 57.29578",
                     p->path);
}

firn_status firn_particles_start_from_angles(firn_particles *p, const bool needed[3],
                                             const char *purpose, firn_error *err)
{
    double *const angles[] = {p->rot_deg, p->tilt_deg, p->psi_deg};
    const double *const priors[] = {p->rot_prior_deg, p->tilt_prior_deg, p->psi_prior_deg};
    bool unaligned = (needed[0] || needed[1]) && lacks_views(p);
    for (int a = 0; a < 3; a++) {
        if (needed[a])
            FIRN_TRY(firn_table_require_finite(p->table, (const char *[]){prior_labels[a], NULL},
                                               p->path, err));
        bool has_column = firn_table_has(p->table, angle_labels[a]), has_prior = false;
        if (!needed[a] || (has_column && !(unaligned && is_all_zero(angles[a], p->count))))
            continue;
        for (int64_t id = 0; priors[a] && id < p->count; id++) {
            has_prior |= !isnan(priors[a][id]);
            angles[a][id] = isnan(priors[a][id]) ? 0 : priors[a][id];
        }
        if (!has_prior && (!has_column || a < 2))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s' has no angles to start from, which %s needs: %s is %s, and "
                             "there is no %sPrior; " REMEDY ", or search all angles",
                             p->path, purpose, angle_labels[a],
                             has_column ? "0 in every row" : "missing", angle_labels[a]);
    }
    return needed[0] || needed[1] || needed[2] ? refuse_radians(p, err) : FIRN_OK;
}

firn_status firn_particles_require_search_values(const firn_particles *p, bool angle_priors,
                                                 firn_error *err)
{
    static const char *const always[] = {"rlnNormCorrection", "rlnOriginXPriorAngst",
                                         "rlnOriginYPriorAngst", NULL};
    FIRN_TRY(firn_table_require_finite(p->table, always, p->path, err));
    return angle_priors ? firn_table_require_finite(p->table, prior_labels, p->path, err) : FIRN_OK;
}

firn_status firn_particles_require_angles(const firn_particles *particles, firn_error *err)
{
    for (int a = 0; a < 3; a++)
        if (!firn_table_has(particles->table, angle_labels[a]))
            return firn_fail(err, FIRN_BAD_INPUT, "'%s' lacks the column %s; " REMEDY,
                             particles->path, angle_labels[a]);
    if (lacks_views(particles))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s': rlnAngleRot and rlnAngleTilt are 0 in every row, as after a 2D "
                         "classification; " REMEDY,
                         particles->path);
    return refuse_radians(particles, err);
}
