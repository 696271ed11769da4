/* Loading a particle set step by step, the values of its rows, and dropping rows. */
#include <inttypes.h>

#include "base/offenders.h"
#include "io/particles/steps.h"
#include "io/tomography/series.h"

/* A millimetre. Larger values are in another unit, or damaged. */
#define LARGEST_DEFOCUS_ANGSTROM 1e7

static firn_status copy_reals(firn_particles *particles, const char *label, double fallback,
                              double **out, firn_error *err)
{
    const double *column = firn_table_reals(particles->table, label);
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, *out, particles->count, err));
    for (int64_t id = 0; (column || fallback != 0) && id < particles->count; id++)
        (*out)[id] = column ? column[id] : fallback;
    return FIRN_OK;
}

static firn_status copy_prior(firn_particles *particles, const char *label, double **out,
                              firn_error *err)
{
    if (!firn_table_has(particles->table, label))
        return FIRN_OK;
    FIRN_TRY(copy_reals(particles, label, 0, out, err));
    for (int64_t id = 0; id < particles->count; id++)
        if ((*out)[id] == FIRN_NO_PRIOR || isinf((*out)[id]))
            (*out)[id] = NAN;
    return FIRN_OK;
}

/* Values that do not fit become the nearest that does, and nan becomes 0. */
static firn_status copy_integers(firn_particles *particles, const char *label, int32_t **out,
                                 firn_error *err)
{
    const int64_t *column = firn_table_integers(particles->table, label);
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, *out, particles->count, err));
    for (int64_t id = 0; column && id < particles->count; id++)
        (*out)[id] = column[id] == FIRN_STAR_NO_INTEGER ? 0
                     : column[id] > INT32_MAX           ? INT32_MAX
                     : column[id] < INT32_MIN           ? INT32_MIN
                                                        : (int32_t)column[id];
    return FIRN_OK;
}

static firn_status read_poses(firn_particles *p, firn_error *err)
{
    FIRN_TRY(copy_reals(p, "rlnAngleRot", 0, &p->rot_deg, err));
    FIRN_TRY(copy_reals(p, "rlnAngleTilt", 0, &p->tilt_deg, err));
    FIRN_TRY(copy_reals(p, "rlnAnglePsi", 0, &p->psi_deg, err));
    FIRN_TRY(copy_reals(p, "rlnOriginXAngst", 0, &p->origin_x_angstrom, err));
    FIRN_TRY(copy_reals(p, "rlnOriginYAngst", 0, &p->origin_y_angstrom, err));
    FIRN_TRY(copy_reals(p, "rlnNormCorrection", 1, &p->norm_correction, err));
    p->has_angles = firn_table_has(p->table, "rlnAngleRot") ||
                    firn_table_has(p->table, "rlnAngleTilt") ||
                    firn_table_has(p->table, "rlnAnglePsi");
    FIRN_TRY(copy_prior(p, "rlnAngleRotPrior", &p->rot_prior_deg, err));
    FIRN_TRY(copy_prior(p, "rlnAngleTiltPrior", &p->tilt_prior_deg, err));
    FIRN_TRY(copy_prior(p, "rlnAnglePsiPrior", &p->psi_prior_deg, err));
    FIRN_TRY(copy_prior(p, "rlnOriginXPriorAngst", &p->origin_x_prior_angstrom, err));
    FIRN_TRY(copy_prior(p, "rlnOriginYPriorAngst", &p->origin_y_prior_angstrom, err));
    if (firn_star_has_tilt_stacks(p->document)) {
        static const char *const depth[] = {"rlnOriginZAngst", NULL};
        FIRN_TRY(firn_table_require_finite(p->table, depth, NULL, err));
        FIRN_TRY(copy_reals(p, depth[0], 0, &p->origin_z_angstrom, err));
        FIRN_TRY(copy_prior(p, "rlnOriginZPriorAngst", &p->origin_z_prior_angstrom, err));
    }
    if (firn_table_has(p->table, "rlnClassNumber"))
        FIRN_TRY(copy_integers(p, "rlnClassNumber", &p->class_number, err));
    return copy_integers(p, "rlnRandomSubset", &p->half, err);
}

/* Values that parse, but that no search could compute with. */
static firn_status check_values(const firn_particles *particles, firn_error *err)
{
    double side = 0, turns = 1e6, defocus = LARGEST_DEFOCUS_ANGSTROM;
    for (int g = 0; g < particles->geometry_count; g++)
        side =
            fmax(side, particles->geometries[g].box_px * particles->geometries[g].pixel_angstrom);
    side *= 10; /* the origin of an empty image may wander out of its box */
    const struct {
        const char *label;
        double lowest, highest;
        enum { ALWAYS, PRIOR, CTF, TILTS } kind;
    } limits[] = {
        {"rlnOriginXAngst", -side, side, ALWAYS},     {"rlnOriginYAngst", -side, side, ALWAYS},
        {"rlnOriginXPriorAngst", -side, side, PRIOR}, {"rlnOriginYPriorAngst", -side, side, PRIOR},
        {"rlnAngleRot", -turns, turns, ALWAYS},       {"rlnAngleTilt", -turns, turns, ALWAYS},
        {"rlnAnglePsi", -turns, turns, ALWAYS},       {"rlnAngleRotPrior", -turns, turns, PRIOR},
        {"rlnAngleTiltPrior", -turns, turns, PRIOR},  {"rlnAnglePsiPrior", -turns, turns, PRIOR},
        {"rlnNormCorrection", 1e-15, 1e15, ALWAYS},   {"rlnDefocusU", -defocus, defocus, CTF},
        {"rlnDefocusV", -defocus, defocus, CTF},      {"rlnPhaseShift", -turns, turns, CTF},
        {"rlnSphericalAberration", -100, 100, CTF},   {"rlnCtfBfactor", -1e6, 1e6, CTF},
        {"rlnCtfScalefactor", -1e6, 1e6, CTF},        {"rlnOriginZAngst", -side, side, TILTS},
    };
    firn_offenders offenders = {0};
    for (size_t c = 0; c < sizeof limits / sizeof *limits; c++) {
        const double *values = firn_table_reals(particles->table, limits[c].label);
        if (!values || (limits[c].kind == CTF && !particles->has_ctf) ||
            (limits[c].kind == TILTS && !particles->tomograms))
            continue;
        for (int64_t id = 0; id < particles->count; id++)
            if (isfinite(values[id]) &&
                (values[id] < limits[c].lowest || values[id] > limits[c].highest) &&
                !(limits[c].kind == PRIOR && values[id] == FIRN_NO_PRIOR))
                firn_offenders_add(&offenders, "line %" PRId64 ": %s is %g, outside %g to %g",
                                   particles->line[id], limits[c].label, values[id],
                                   limits[c].lowest, limits[c].highest);
    }
    return firn_offenders_report(
        &offenders, err,
        "rows have impossible values; correct them, or remove the rows or columns");
}

/* Everything that has an entry for each row, or is counted over the rows. */
static firn_status read_rows(firn_particles *particles, firn_error *err)
{
    particles->count = firn_table_row_count(particles->table);
    particles->has_reconstruct_images = firn_table_has(particles->table, "rlnReconstructImageName");
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, particles->line, particles->count, err));
    FIRN_TRY(
        FIRN_TAKE(&particles->row_arrays, particles->optics_sizes, particles->optics_count, err));
    FIRN_TRY(copy_integers(particles, "rlnOpticsGroup", &particles->optics_group, err));
    for (int64_t id = 0; id < particles->count; id++) {
        particles->line[id] = firn_table_line(particles->table, id);
        particles->optics_sizes[--particles->optics_group[id]]++;
    }
    FIRN_TRY(check_values(particles, err));
    if (particles->tomograms)
        FIRN_TRY(firn_particles_read_tilts(particles, err));
    FIRN_TRY(firn_particles_read_ctfs(particles, err));
    FIRN_TRY(read_poses(particles, err));
    FIRN_TRY(firn_particles_read_names(particles, err));
    return firn_particles_find_copies(particles, err);
}

static void free_rows(firn_particles *p)
{
    firn_pool_release(&p->row_arrays);
    *p = (firn_particles){.path = p->path,
                          .options = p->options,
                          .document = p->document,
                          .table = p->table,
                          .optics_count = p->optics_count,
                          .geometry_count = p->geometry_count,
                          .optics = p->optics,
                          .geometries = p->geometries,
                          .geometry_of_optics = p->geometry_of_optics,
                          .has_ctf = p->has_ctf,
                          .tomograms = p->tomograms};
}

static firn_status interpret(firn_particles *particles, firn_error *err)
{
    bool old_layout = !firn_star_find(particles->document, "optics");
    FIRN_TRY(firn_particles_update_layout(particles, err));
    FIRN_TRY(firn_particles_read_optics(particles, err));
    FIRN_TRY(firn_particles_convert_lengths(particles, old_layout, err));
    if (!firn_star_has_tilt_stacks(particles->document))
        FIRN_TRY(firn_particles_sort(particles->table, err));
    return read_rows(particles, err);
}

firn_status firn_particles_load(const char *path, const firn_particles_options *options,
                                firn_particles **out, firn_error *err)
{
    firn_star *document = NULL;
    *out = NULL;
    FIRN_TRY(firn_star_read(path, &document, err));
    return firn_particles_adopt(document, path, options, out, err);
}

firn_status firn_particles_adopt(firn_star *document, const char *path,
                                 const firn_particles_options *options, firn_particles **out,
                                 firn_error *err)
{
    firn_particles *particles = NULL;
    *out = NULL;
    if (FIRN_ALLOCATE(particles, 1, err) != FIRN_OK) {
        firn_star_free(document);
        return FIRN_NO_MEMORY;
    }
    particles->document = document;
    particles->options = *options;
    firn_status status = firn_format(&particles->path, err, "%s", path);
    if (status == FIRN_OK && options->tomograms_path && options->tomograms_path[0] != '\0')
        status = firn_tomograms_load(options->tomograms_path, &particles->tomograms, err);
    if (status == FIRN_OK && (status = interpret(particles, err)) != FIRN_OK)
        firn_error_context(err, "'%s'", path);
    if (status == FIRN_OK && particles->tilts)
        status = firn_particles_finish_tilts(particles, err);
    if (status == FIRN_OK)
        *out = particles;
    else
        firn_particles_free(particles);
    return status;
}

void firn_particles_free(firn_particles *particles)
{
    if (!particles)
        return;
    free_rows(particles);
    for (int g = 0; g < particles->optics_count; g++) {
        free((char *)particles->optics[g].name);
        free(particles->optics[g].mtf.per_angstrom);
        free(particles->optics[g].mtf.values);
    }
    free(particles->optics);
    free(particles->geometries);
    free(particles->geometry_of_optics);
    firn_tomograms_free(particles->tomograms);
    firn_star_free(particles->document);
    free(particles->path);
    free(particles);
}

static firn_status keep_rows(firn_table *table, const bool *drop, bool dropped, firn_error *err)
{
    int64_t *rows = NULL, count = 0;
    FIRN_TRY(FIRN_ALLOCATE(rows, firn_table_row_count(table), err));
    for (int64_t id = 0; id < firn_table_row_count(table); id++)
        if (drop[id] == dropped)
            rows[count++] = id;
    firn_status status = firn_table_select_rows(table, rows, count, err);
    free(rows);
    return status;
}

static firn_status list_dropped(const firn_particles *particles, const bool *drop, const char *path,
                                firn_error *err)
{
    firn_star *list = NULL;
    FIRN_TRY(firn_star_copy(particles->document, &list, err));
    firn_status status = keep_rows(firn_star_find(list, "particles"), drop, true, err);
    if (status == FIRN_OK)
        status = firn_star_write(list, path, err);
    firn_star_free(list);
    return status;
}

firn_status firn_particles_drop(firn_particles *particles, const bool *drop, const char *list_path,
                                firn_error *err)
{
    if (list_path)
        FIRN_TRY(list_dropped(particles, drop, list_path, err));
    FIRN_TRY(keep_rows(particles->table, drop, false, err));
    if (firn_table_row_count(particles->table) == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s': no particles are left: all were skipped",
                         particles->path);
    free_rows(particles);
    return read_rows(particles, err);
}
