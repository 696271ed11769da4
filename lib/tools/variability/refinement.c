/* What the refinement, firn's or RELION's, has left beside its particles. A file that is missing or
 * damaged only tells nothing. */
#include <inttypes.h>

#include "base/log.h"
#include "report/columns.h"
#include "report/folder/files.h"
#include "tools/common/names.h"
#include "tools/variability/state.h"

/* NULL if it cannot be read. The caller frees it. */
static firn_star *read_start(firn_job_path path, int block_count)
{
    firn_star *star = NULL;
    firn_error ignored;
    bool is_read =
        path.text[0] && firn_star_read_start(path.text, block_count, &star, &ignored) == FIRN_OK;
    return is_read ? star : NULL;
}

static void read_optimiser(firn_variability *v, const char *stem)
{
    firn_job_path path = firn_job_file(stem, "_optimiser.star");
    firn_star *star = read_start(path, 1);
    const firn_table *general = star ? firn_star_find(star, "optimiser_general") : NULL;
    double diameter_angstrom = firn_number_of(general, "rlnParticleDiameter", 0);
    if (v->diameter_angstrom == 0 && diameter_angstrom > 0) {
        v->diameter_angstrom = diameter_angstrom;
        if (!v->job->mask_path)
            firn_log_note("the particle's diameter is %g A, as in '%s'", diameter_angstrom,
                          path.text);
    }
    if (!v->phase_flipped && !v->job->no_ctf &&
        firn_number_of(general, "rlnCtfDataArePhaseFlipped", 0) == 1) {
        v->phase_flipped = true;
        firn_log_note("the images are taken to be phase-flipped, as in '%s'", path.text);
    }
    firn_star_free(star);
}

static void read_group(firn_variability *v, const char *stem)
{
    firn_error cause;
    firn_job_path path = firn_job_file(stem, "_sampling.star");
    firn_star *star = read_start(path, 1);
    const char *name =
        firn_text_of(star ? firn_star_find(star, "sampling_general") : NULL, "rlnSymmetryGroup", 0);
    if (*name && firn_symmetry_create(name, &v->refined_symmetry, &cause) != FIRN_OK)
        firn_log_note("the symmetry in '%s' is passed over: %s", path.text, cause.message);
    firn_star_free(star);
}

static void note_junk(const char *stem)
{
    firn_job_path path = firn_saved_set_model(stem);
    firn_star *star = read_start(path, 2);
    const firn_table *classes = star ? firn_star_find(star, "model_classes") : NULL;
    for (int64_t c = 0; c < firn_rows_of(classes); c++)
        if (firn_class_is_junk(classes, c))
            firn_log_note("class %" PRId64 " is junk according to '%s', and components will show "
                          "that first; firn_select --auto removes it",
                          c + 1, path.text);
    firn_star_free(star);
}

/* False unless the particles are named like a refinement's. */
static bool find_stem(const firn_variability_job *job, firn_job_path *stem)
{
    snprintf(stem->text, sizeof stem->text, "%s", job->particles_path);
    firn_cut_suffix(stem->text, ".gz");
    return firn_cut_suffix(stem->text, "_data.star");
}

firn_status firn_variability_find_inputs(firn_variability *v, firn_variability_job *job,
                                         firn_error *err)
{
    if (!job->particles_path && !job->optimisation_set_path)
        return firn_fail(err, FIRN_BAD_INPUT, "--i is required: it names the particles");
    const char *set = job->optimisation_set_path;
    firn_job_path stem, sibling;
    if (!set && !job->tomograms_path && find_stem(job, &stem)) {
        sibling = firn_job_file(stem.text, "_optimisation_set.star");
        set = sibling.text[0] ? sibling.text : NULL;
    }
    if (!set)
        return FIRN_OK;
    firn_tomo_files files = {0};
    char *particles = NULL, *tomograms = NULL;
    firn_status status =
        firn_tomo_files_find(set, job->particles_path, job->tomograms_path, NULL, &files, err);
    if (status == FIRN_OK)
        status = firn_pool_format(&v->pool, &particles, err, "%s", files.particles);
    if (status == FIRN_OK)
        status = firn_pool_format(&v->pool, &tomograms, err, "%s", files.tomograms);
    firn_tomo_files_release(&files);
    FIRN_TRY(status);
    job->particles_path = particles;
    job->tomograms_path = tomograms;
    return FIRN_OK;
}

firn_status firn_variability_ask_refinement(firn_variability *v, firn_error *err)
{
    firn_job_path stem, whole;
    v->diameter_angstrom = v->job->diameter_angstrom;
    v->phase_flipped = v->job->ctf_phase_flipped;
    if (!find_stem(v->job, &stem))
        return FIRN_OK;
    if (firn_job_file(stem.text, "_class001.mrc").text[0])
        FIRN_TRY(
            firn_pool_format(&v->pool, &v->refined_map_path, err, "%s_class001.mrc", stem.text));
    FIRN_TRY(firn_saved_set_find_whole(stem.text, &whole, err));
    if (!whole.text[0])
        return FIRN_OK;
    read_optimiser(v, whole.text);
    note_junk(whole.text);
    read_group(v, whole.text);
    return FIRN_OK;
}
