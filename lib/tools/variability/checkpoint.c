/* A checkpoint is the two halves' components after an iteration. All else is made again.
 *
 * ROOT_checkpoint.star has the iteration, the digest of ROOT_checkpoint_itNNN.mrcs, and a text for
 * each thing that the components depend on. It is written after the maps, and the earlier maps go
 * only then. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "io/mrc.h"
#include "tools/common/names.h"
#include "tools/variability/state.h"

/* The work between two checkpoints takes at least so many times as long as writing one. */
#define WORK_OVER_WRITING 20

static int map_count(const firn_variability *v)
{
    return 2 * (v->job->component_count + FIRN_SPARE_COMPONENTS);
}

/* That of the maps, or for iteration 0 of the table. */
static firn_status name_file(firn_variability *v, int iteration, char **path, firn_error *err)
{
    const char *root = v->job->output_root;
    return iteration > 0
               ? firn_pool_format(&v->pool, path, err, "%s_checkpoint_it%03d.mrcs", root, iteration)
               : firn_pool_format(&v->pool, path, err, "%s_checkpoint.star", root);
}

static firn_status describe_file(const char *path, firn_phrase *text, firn_error *err)
{
    firn_digest digest = {0};
    if (path)
        FIRN_TRY(firn_file_digest(path, &digest, err));
    snprintf(text->text, sizeof text->text, "%" PRId64 ":%08" PRIx32, digest.bytes,
             digest.checksum);
    return FIRN_OK;
}

/* ---- The identity: a list of each option and what stands for its value ---- */

static firn_status describe_job(firn_variability *v, firn_error *err)
{
    const firn_variability_job *job = v->job;
    const firn_particles_options *optics = &job->particles;
    firn_phrase particles, mask;
    FIRN_TRY(describe_file(job->particles_path, &particles, err));
    FIRN_TRY(describe_file(job->mask_path, &mask, err));
    firn_text_printf(&v->identity,
                     "i=%s,mask=%s,k=%d,resolution=%d,particle_diameter=%g,sym=%s,iter=%d,"
                     "random_seed=%d,no_ctf=%d,ctf_phase_flipped=%d,ctf_intact_first_peak=%d,"
                     "keep_halves=%d,skip_bad_images=%" PRId64
                     ",angpix=%g,voltage=%g,cs=%g,amplitude_contrast=%g,",
                     particles.text, mask.text, job->component_count, v->population.last_shell,
                     v->diameter_angstrom, v->symmetry->name, job->iteration_count,
                     job->random_seed, job->no_ctf, v->phase_flipped, job->ctf_intact_first_peak,
                     optics->keep_halves, v->data.particles->count, optics->pixel_angstrom,
                     optics->voltage_kv, optics->spherical_aberration_mm,
                     optics->amplitude_contrast);
    return firn_text_check(&v->identity, err);
}

static firn_status check_identity(const firn_variability *v, const char *stored, firn_error *err)
{
    for (const char *own = v->identity.bytes; *own;) {
        size_t length = strcspn(own, ",") + 1;
        if (strncmp(own, stored, length) != 0) {
            char option[32];
            snprintf(option, sizeof option, "%.*s", (int)strcspn(own, "="), own);
            const char *value = firn_option_given_text(v->job->common.parsed, option);
            return firn_fail(err, FIRN_BAD_INPUT, "--%s%s%s has changed since it was written",
                             option, value && *value ? " " : "", value ? value : "");
        }
        own += length;
        stored += length;
    }
    return FIRN_OK;
}

/* ---- Reading ---- */

static firn_status read_maps(firn_variability *v, int iteration, const char *digest, float *maps,
                             firn_error *err)
{
    char *path = NULL;
    firn_phrase found;
    firn_mrc mrc;
    FIRN_TRY(name_file(v, iteration, &path, err));
    FIRN_TRY(describe_file(path, &found, err));
    if (strcmp(found.text, digest) != 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' is cut short or altered", path);
    FIRN_TRY(firn_mrc_read(path, &mrc, err));
    int box = v->set.box_px;
    bool fits = mrc.nx == box && mrc.ny == box && mrc.nz == map_count(v) * box;
    if (fits)
        memcpy(maps, mrc.values, (size_t)(map_count(v) * v->set.voxel_count) * sizeof *maps);
    firn_mrc_free(&mrc);
    return fits ? FIRN_OK : firn_fail(err, FIRN_BAD_INPUT, "'%s' has maps of another size", path);
}

static firn_status load(firn_variability *v, const firn_star *star, float *maps, firn_error *err)
{
    firn_table *table = NULL;
    int64_t iteration = 0;
    const char *identity = NULL, *digest = NULL;
    FIRN_TRY(firn_star_require(star, "checkpoint", &table, err));
    if (firn_table_row_count(table) != 1)
        return firn_fail(err, FIRN_BAD_INPUT, "it is cut short or altered");
    FIRN_TRY(firn_table_get_integer(table, "rlnCurrentIteration", 0, &iteration, err));
    FIRN_TRY(firn_table_get_text(table, "firnInputs", 0, &identity, err));
    FIRN_TRY(firn_table_get_text(table, "firnMapsDigest", 0, &digest, err));
    FIRN_TRY(check_identity(v, identity, err));
    if (iteration < 1 || iteration > v->job->iteration_count)
        return firn_fail(err, FIRN_BAD_INPUT, "there is no iteration %" PRId64, iteration);
    FIRN_TRY(read_maps(v, (int)iteration, digest, maps, err));
    v->saved_iteration = (int)iteration;
    return FIRN_OK;
}

firn_status firn_variability_take_up(firn_variability *v, float *maps, firn_error *err)
{
    char *path = NULL;
    firn_star *star = NULL;
    FIRN_TRY(describe_job(v, err));
    FIRN_TRY(name_file(v, 0, &path, err));
    if (!v->job->resume || !firn_file_exists(path))
        return FIRN_OK;
    firn_status status = firn_star_read(path, &star, err);
    if (status == FIRN_OK)
        status = load(v, star, maps, err);
    firn_star_free(star);
    if (status != FIRN_OK) {
        firn_error cause = *err;
        return firn_fail(err, status,
                         "cannot resume from '%s': %s; leave out --resume to start afresh", path,
                         cause.message);
    }
    firn_pipeline_note_checkpoint(path);
    firn_log_note("--resume goes on after iteration %d, from '%s'", v->saved_iteration, path);
    return FIRN_OK;
}

/* ---- Writing ---- */

static void remove_file(firn_variability *v, int iteration)
{
    char *path = NULL;
    firn_error ignored;
    if (name_file(v, iteration, &path, &ignored) == FIRN_OK)
        unlink(path);
}

firn_status firn_variability_save(firn_variability *v, int iteration, const float *maps,
                                  firn_error *err)
{
    double start_s = firn_clock_seconds();
    if (start_s < v->next_checkpoint_s)
        return FIRN_OK;
    char *path = NULL;
    firn_phrase digest;
    firn_star *star = NULL;
    int box = v->set.box_px;
    FIRN_TRY(name_file(v, iteration, &path, err));
    FIRN_TRY(firn_mrc_write_stack(path, maps, box, map_count(v) * box, v->set.pixel_angstrom, err));
    FIRN_TRY(describe_file(path, &digest, err));
    FIRN_TRY(name_file(v, 0, &path, err));
    FIRN_TRY(firn_star_create(&star, err));
    firn_table *table = firn_star_add_pairs(star, "checkpoint");
    firn_table_put_integer(table, "rlnCurrentIteration", iteration);
    firn_table_put_text(table, "firnInputs", v->identity.bytes);
    firn_table_put_text(table, "firnMapsDigest", digest.text);
    firn_status status = firn_star_write(star, path, err);
    firn_star_free(star);
    FIRN_TRY(status);
    firn_pipeline_note_checkpoint(path);
    if (v->saved_iteration > 0)
        remove_file(v, v->saved_iteration);
    v->saved_iteration = iteration;
    v->next_checkpoint_s = start_s + (1 + WORK_OVER_WRITING) * (firn_clock_seconds() - start_s);
    return FIRN_OK;
}

/* A run that was killed while it saved may have left the maps of any iteration. */
void firn_variability_remove_checkpoint(firn_variability *v)
{
    for (int iteration = 0; iteration <= v->job->iteration_count; iteration++)
        remove_file(v, iteration);
    v->saved_iteration = 0;
}
