/* Each particle's CTF, and tables whose CTFs cannot be meant. */
#include <inttypes.h>

#include "base/log.h"
#include "base/offenders.h"
#include "io/particles/steps.h"

/* No microscope is focused this closely, and no defocus has more micrometres. */
#define LEAST_DEFOCUS_ANGSTROM 20
/* A few odd rows are failed fits. More are a whole data set, perhaps joined to others. */
#define MOST_ODD_SHARE 0.1
/* Work near focus, as with a phase plate, does not stray so far to the other side. */
#define CLEAR_DEFOCUS_ANGSTROM 5000

const char *const firn_ctf_labels[] = {
    "rlnDefocusU",       "rlnDefocusV", "rlnDefocusAngle", "rlnPhaseShift", "rlnCtfBfactor",
    "rlnCtfScalefactor", NULL};

/* Counts the particles of the optics groups in which no defocus is positive, and the clearly
 * overfocused ones of other groups, since joining tables merges their groups. */
static firn_status count_negative(const firn_particles *particles, const double *u, const double *v,
                                  int64_t *count, firn_error *err)
{
    bool *has_positive = NULL;
    FIRN_TRY(FIRN_ALLOCATE(has_positive, particles->optics_count, err));
    for (int64_t id = 0; id < particles->count; id++)
        has_positive[particles->optics_group[id]] |= u[id] + v[id] > 0;
    for (int64_t id = 0; id < particles->count; id++)
        *count += !has_positive[particles->optics_group[id]] ||
                  u[id] + v[id] < -2 * CLEAR_DEFOCUS_ANGSTROM;
    free(has_positive);
    return FIRN_OK;
}

bool firn_defocus_is_tiny(double u_angstrom, double v_angstrom)
{
    return fabs(u_angstrom) < LEAST_DEFOCUS_ANGSTROM && fabs(v_angstrom) < LEAST_DEFOCUS_ANGSTROM;
}

firn_status firn_defoci_check_counts(int64_t tiny, int64_t negative, int64_t count, firn_error *err)
{
    double most = MOST_ODD_SHARE * (double)count;
    bool is_tiny = (double)tiny > most;
    if (!is_tiny && (double)negative <= most)
        return FIRN_OK;
    return firn_fail(
        err, FIRN_BAD_INPUT,
        "rlnDefocusU and rlnDefocusV of %" PRId64 " of %" PRId64 " particles are %s. "
        "Convert them with firn_star_handler --operate rlnDefocusU --operate2 "
        "rlnDefocusV --multiply_by %d, or give --trust_defocus if they are meant. Images that were "
        "multiplied by these CTFs or their signs must be extracted again",
        is_tiny ? tiny : negative, count,
        is_tiny ? "so small that they look like micrometres, but the unit is angstrom"
                : "negative, but underfocus is positive",
        is_tiny ? 10000 : -1);
}

static firn_status refuse_mistaken_defoci(const firn_particles *particles, const double *u,
                                          const double *v, firn_error *err)
{
    int64_t tiny = 0, negative = 0, unlike = 0;
    for (int64_t id = 0; id < particles->count; id++) {
        tiny += firn_defocus_is_tiny(u[id], v[id]);
        unlike += (u[id] < LEAST_DEFOCUS_ANGSTROM && v[id] > CLEAR_DEFOCUS_ANGSTROM) ||
                  (v[id] < LEAST_DEFOCUS_ANGSTROM && u[id] > CLEAR_DEFOCUS_ANGSTROM);
    }
    if ((double)unlike > MOST_ODD_SHARE * (double)particles->count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "in %" PRId64 " of %" PRId64
                         " rows only one of rlnDefocusU and rlnDefocusV is an underfocus in "
                         "angstrom. Convert the other too, with firn_star_handler --operate, or "
                         "give --trust_defocus if this is meant",
                         unlike, particles->count);
    FIRN_TRY(count_negative(particles, u, v, &negative, err));
    return firn_defoci_check_counts(tiny, negative, particles->count, err);
}

/* Counts the particles of the optics groups that have a flag set. */
static int64_t count_marked(const firn_particles *particles, const char *label)
{
    const int64_t *marks =
        firn_table_integers(firn_star_find(particles->document, "optics"), label);
    int64_t count = 0;
    for (int g = 0; marks && g < particles->optics_count; g++)
        count += marks[g] ? particles->optics_sizes[g] : 0;
    return count;
}

static firn_status read_flipping(firn_particles *particles, firn_error *err)
{
    int64_t count = count_marked(particles, "rlnCtfDataArePhaseFlipped");
    particles->phase_flipped = count > 0;
    if (count > 0 && count < particles->count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "rlnCtfDataArePhaseFlipped is set for only %" PRId64 " of %" PRId64
                         " particles; extract all of them with --phase_flip, or none",
                         count, particles->count);
    if (count > 0)
        firn_log_note("the images are marked as phase-flipped, and are taken as such");
    return FIRN_OK;
}

bool firn_particles_have_defoci(const firn_particles *particles)
{
    const double *u = firn_table_reals(particles->table, "rlnDefocusU");
    if (count_marked(particles, "rlnCtfDataAreCtfCorrected") == particles->count)
        return false;
    if (particles->tilts)
        return true;
    for (int64_t id = 0; u && id < particles->count; id++)
        if (fabs(u[id]) > 0)
            return true;
    return false;
}

/* NULL for a column of zeros, which is how cryoSPARC leaves a scale unset. */
static const double *given_scales(const firn_particles *particles)
{
    const double *scale = firn_table_reals(particles->table, "rlnCtfScalefactor");
    for (int64_t id = 0; scale && id < particles->count; id++)
        if (scale[id] != 0)
            return scale;
    if (scale)
        firn_log_note("rlnCtfScalefactor is 0 in every row, and is taken as 1");
    return NULL;
}

firn_status firn_particles_read_ctfs(firn_particles *particles, firn_error *err)
{
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, particles->ctf, particles->count, err));
    if (!particles->has_ctf || particles->tilts)
        return FIRN_OK;
    static const char *const needed[] = {"rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle"};
    const double *defocus[3];
    firn_offenders missing = {0};
    for (int c = 0; c < 3; c++)
        if (!(defocus[c] = firn_table_reals(particles->table, needed[c])))
            firn_offenders_add(&missing, "%s", needed[c]);
    if (!defocus[0] || !defocus[1] || !defocus[2])
        return firn_offenders_report(&missing, err,
                                     "CTF correction needs columns that the particles lack; "
                                     "estimate the CTF, or leave out --ctf");

    FIRN_TRY(firn_table_require_finite(particles->table, firn_ctf_labels, NULL, err));
    if (!particles->options.trust_defocus)
        FIRN_TRY(refuse_mistaken_defoci(particles, defocus[0], defocus[1], err));
    FIRN_TRY(read_flipping(particles, err));

    const double *phase = firn_table_reals(particles->table, "rlnPhaseShift");
    const double *bfactor = firn_table_reals(particles->table, "rlnCtfBfactor");
    const double *scale = given_scales(particles);
    const double *cs_mm = firn_table_reals(particles->table, "rlnSphericalAberration");
    for (int64_t id = 0; id < particles->count; id++) {
        firn_defocus own = {defocus[0][id],
                            defocus[1][id],
                            defocus[2][id],
                            phase ? phase[id] : 0,
                            bfactor ? bfactor[id] : 0,
                            scale ? scale[id] : 1};
        const firn_optics_group *group = &particles->optics[particles->optics_group[id]];
        particles->ctf[id] = firn_ctf_make(group, &own);
        if (cs_mm)
            particles->ctf[id].quartic = (float)firn_ctf_quartic(group->voltage_kv, cs_mm[id]);
    }
    return FIRN_OK;
}
