#include "methods/ctf/micrograph.h"
#include "methods/ctf/pass.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"

/* The gain at which the free fit moves the centre of a micrograph's prior. */
#define CENTRE_GAIN 4

typedef struct {
    firn_study *study;
    double precision;
    firn_micrograph_review review;
    firn_ctf_values *fitted;  /* [particle]: the result of the last pass */
    firn_ctf_values *visited; /* that of this pass; zeros for the particles of other ranks */
} results;

/* Ends either fit of a batch. */
static firn_status finish(const results *all, firn_micrograph_batch *batch, firn_error *err)
{
    if (all->precision > 0)
        FIRN_TRY(firn_defocus_average(batch, err));
    if (all->study->request->envelope.scope != FIRN_CTF_FIXED)
        FIRN_TRY(firn_envelope_fit(batch, err));
    for (int p = 0; p < batch->count; p++)
        all->visited[batch->ids[p]] = batch->values[p];
    return FIRN_OK;
}

static firn_status centre_priors(const results *all, firn_micrograph_batch *batch, firn_error *err)
{
    for (int m = 0; m < batch->micrograph_count; m++)
        batch->micrographs[m].precision = all->precision;
    FIRN_TRY(firn_defocus_fit_centres(batch, &all->review.centres, err));
    for (int i = 0; i < batch->micrograph_count; i++) {
        firn_micrograph *m = &batch->micrographs[i];
        firn_estimate centre = firn_estimate_of(&all->review.centres, m->number);
        m->centre_angstrom = *centre.gain > CENTRE_GAIN ? *centre.change : 0;
        all->review.first_centres_angstrom[m->number] = m->centre_angstrom;
    }
    return FIRN_OK;
}

/* The values that the particles share may change what is best for each, so the search comes twice.
 */
static firn_status fit_freely(void *context, firn_micrograph_batch *batch, firn_error *err)
{
    const results *all = context;
    const firn_ctf_defocus_request *request = &all->study->request->defocus;
    bool searches = request->defocus != FIRN_CTF_FIXED;
    if (!firn_ctf_fits_phases(request))
        return finish(all, batch, err);
    if (all->precision > 0)
        FIRN_TRY(centre_priors(all, batch, err));
    for (int turn = 0; turn < (searches ? 2 : 1); turn++) {
        if (searches)
            FIRN_TRY(firn_defocus_search(batch, err));
        FIRN_TRY(firn_phases_descend(batch, false, err));
    }
    FIRN_TRY(firn_phases_record(batch, &all->review.shared, &all->review.own, err));
    return finish(all, batch, err);
}

/* Each particle's defocus, with all else as the review has left it. */
static firn_status fit_again(void *context, firn_micrograph_batch *batch, firn_error *err)
{
    const results *all = context;
    const firn_study *study = all->study;
    for (int p = 0; p < batch->count; p++)
        batch->values[p] = all->fitted[batch->ids[p]];
    if (study->request->defocus.defocus != FIRN_CTF_BY_PARTICLE)
        return finish(all, batch, err);
    for (int p = 0; p < batch->count; p++) { /* the search is about the listed defocus */
        const firn_ctf_values *listed = &study->values[batch->ids[p]];
        batch->values[p].of[FIRN_CTF_DEFOCUS] = listed->of[FIRN_CTF_DEFOCUS];
        batch->values[p].of[FIRN_CTF_CHANGE] = listed->of[FIRN_CTF_CHANGE];
    }
    for (int i = 0; all->precision > 0 && i < batch->micrograph_count; i++) {
        firn_micrograph *m = &batch->micrographs[i];
        m->precision = all->precision;
        m->centre_angstrom = *firn_estimate_of(&all->review.centres, m->number).kept;
    }
    FIRN_TRY(firn_defocus_search(batch, err));
    FIRN_TRY(firn_phases_descend(batch, true, err));
    return finish(all, batch, err);
}

/* Applies the review to a micrograph, and says whether that has made such a difference that its
 * images must be read again. */
static bool review_micrograph(void *context, int64_t number)
{
    const results *all = context;
    const firn_runs *runs = &all->study->micrographs;
    bool disturbed = firn_micrograph_review_apply(all->study, &all->review, number, all->fitted);
    if (all->precision > 0) {
        double moved_angstrom = *firn_estimate_of(&all->review.centres, number).kept -
                                all->review.first_centres_angstrom[number];
        disturbed |= fabs(moved_angstrom) * sqrt(all->precision) > 0.25;
    }
    for (int64_t i = runs->start[number]; i < runs->start[number + 1]; i++)
        all->visited[runs->ids[i]] = all->fitted[runs->ids[i]];
    return disturbed;
}

/* Collective. */
static firn_status choose_prior(firn_study *study, results *all, firn_error *err)
{
    const firn_ctf_defocus_request *request = &study->request->defocus;
    double spread_angstrom = request->spread_angstrom;
    if (request->defocus != FIRN_CTF_BY_PARTICLE || spread_angstrom < 0)
        return FIRN_OK;
    if (spread_angstrom == 0)
        FIRN_TRY(firn_defocus_estimate_spread(study, &spread_angstrom, err));
    all->precision = 1 / (spread_angstrom * spread_angstrom);
    return FIRN_OK;
}

static firn_status check_finite(const results *all, firn_error *err)
{
    const firn_particles *particles = all->study->input->particles;
    for (int64_t id = 0; id < particles->count; id++)
        for (int v = 0; v < FIRN_CTF_VALUE_COUNT; v++)
            if (!isfinite(all->fitted[id].of[v]))
                return firn_fail(err, FIRN_NUMERIC_ERROR,
                                 "'%s' line %" PRId64 ": the fitted CTF is not finite; check the "
                                 "row's CTF values and its image",
                                 particles->path, particles->line[id]);
    return FIRN_OK;
}

/* Collective. */
static firn_status run_pass(results *all, bool reviews, firn_error *err)
{
    firn_study *study = all->study;
    int64_t count = study->input->particles->count;
    firn_progress progress;
    firn_batch_task task = {study, &study->micrographs, reviews ? review_micrograph : NULL,
                            reviews ? fit_again : fit_freely, all};
    firn_pass pass = {study->micrographs.count, count, firn_batch_visit, &task, &progress};
    memset(all->visited, 0, (size_t)count * sizeof *all->visited);
    firn_progress_start(&progress, reviews ? "Reviewing the fits" : "Fitting the particles", count);
    firn_status status = firn_study_run(study, &pass, err);
    firn_progress_finish(&progress);
    FIRN_TRY(status);
    study->input->team->sum(study->input->team, (double *)all->visited,
                            (size_t)count * FIRN_CTF_VALUE_COUNT);
    memcpy(all->fitted, all->visited, (size_t)count * sizeof *all->fitted);
    return check_finite(all, err);
}

/* Collective. Calibrates with some values, and fits from the study's. */
static firn_status fit_all(firn_study *study, const firn_ctf_values *values, results *all,
                           firn_error *err)
{
    firn_team *team = study->input->team;
    FIRN_TRY(firn_study_calibrate(study, values, err));
    FIRN_TRY(choose_prior(study, all, err));
    firn_micrograph_review_close(&all->review);
    FIRN_TRY(firn_ctf_agree(
        team, firn_micrograph_review_open(study, all->precision > 0, &all->review, err), err));
    FIRN_TRY(run_pass(all, false, err));
    FIRN_TRY(firn_micrograph_review_decide(study, &all->review, err));
    return run_pass(all, true, err);
}

/* Defoci that are far off hide the signal of the finest shells from the calibration. */
static bool needs_second_fit(const results *all)
{
    const firn_study *study = all->study;
    double finest = firn_study_finest_frequency(study);
    double wavelength = firn_wavelength_angstrom(study->input->particles->optics[0].voltage_kv);
    return FIRN_PI * wavelength * finest * finest *
               firn_rms_change(study, all->fitted, FIRN_CTF_DEFOCUS) >
           2;
}

static void adopt(const results *all, firn_study *study)
{
    if (all->precision > 0 && study->request->defocus.spread_angstrom == 0)
        firn_log_line(" CTF refinement: the input's defoci are off by about %.0f A rms",
                      1 / sqrt(all->precision));
    firn_log_changes(study, all->fitted);
    memcpy(study->values, all->fitted,
           (size_t)study->input->particles->count * sizeof *study->values);
}

firn_status firn_study_fit_micrographs(firn_study *study, firn_error *err)
{
    results all = {.study = study};
    int64_t count = study->input->particles->count;
    firn_status status = FIRN_ALLOCATE(all.fitted, 2 * count, err);
    status = firn_ctf_agree(study->input->team, status, err);
    if (status == FIRN_OK) {
        all.visited = all.fitted + count;
        status = fit_all(study, study->values, &all, err);
    }
    if (status == FIRN_OK && needs_second_fit(&all))
        status = fit_all(study, all.fitted, &all, err);
    if (status == FIRN_OK)
        adopt(&all, study);
    firn_micrograph_review_close(&all.review);
    free(all.fitted);
    return status;
}
