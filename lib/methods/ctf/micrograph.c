#include "methods/ctf/micrograph.h"
#include "methods/ctf/pass.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"

/* Of a thread. */
#define KEPT_BYTES 256e6

/* ---- One micrograph ---- */

static firn_status make_products(const firn_micrograph *m, int64_t particle, float *cross,
                                 firn_error *err)
{
    firn_observer *o = m->observer;
    const double *echo = o->study->calibration.echo;
    int64_t id = m->ids[particle];
    FIRN_TRY(firn_observer_read(o, id, err));
    firn_observer_slice(o, id, true, o->slices[0]);
    firn_observer_ctf(o, &o->study->values[id], false);
    for (int i = 0; i < o->count; i++) {
        firn_complex y = o->slices[0][i];
        cross[i] = firn_inner(o->image[i], y) - (float)echo[o->shell[i]] * o->sine[i];
        cross[o->count + i] = firn_inner(y, y);
    }
    return FIRN_OK;
}

static void fill_weights(const firn_micrograph *m)
{
    const firn_observer *o = m->observer;
    const firn_study *study = o->study;
    const double *noise_weight = study->calibration.noise_weight + o->group * study->shell_count;
    for (int i = 0; i < o->count; i++) {
        int shell = o->shell[i];
        double gain = firn_study_uses(study, &study->request->defocus.band, shell)
                          ? study->calibration.gain[shell]
                          : 0;
        m->cross_weight[i] = (float)(gain * noise_weight[shell]);
        m->power_weight[i] = (float)(gain * gain * noise_weight[shell]);
    }
}

firn_status firn_micrograph_open(firn_observer *observer, const int64_t *ids, int64_t count,
                                 firn_micrograph *micrograph, firn_error *err)
{
    const firn_study *study = observer->study;
    firn_micrograph *m = micrograph;
    *m = (firn_micrograph){.observer = observer, .ids = ids, .count = count};
    FIRN_TRY(firn_observer_focus(observer, study->input->particles->optics_group[ids[0]], err));
    int64_t length = 2 * (int64_t)observer->count;
    m->kept_count = (int64_t)fmin((double)count, KEPT_BYTES / sizeof(float) / (double)(length + 1));
    const char *paths = getenv("FIRN_CPU_PATHS");
    if (paths && strcmp(paths, "small") == 0)
        m->kept_count /= 2;
    FIRN_TRY(FIRN_ALLOCATE(m->values, count, err));
    FIRN_TRY(FIRN_ALLOCATE(m->cross_weight, (m->kept_count + 2) * length, err));
    m->power_weight = m->cross_weight + observer->count;
    m->products = m->cross_weight + length;
    fill_weights(m);
    for (int64_t p = 0; p < count; p++)
        m->values[p] = study->values[ids[p]];
    for (int64_t p = 0; p < m->kept_count; p++)
        FIRN_TRY(make_products(m, p, m->products + p * length, err));
    return FIRN_OK;
}

void firn_micrograph_release(firn_micrograph *micrograph)
{
    free(micrograph->cross_weight);
    free(micrograph->values);
}

firn_status firn_micrograph_products(const firn_micrograph *micrograph, int64_t particle,
                                     firn_products *products, firn_error *err)
{
    bool kept = particle < micrograph->kept_count;
    int pixels = micrograph->observer->count;
    float *cross = micrograph->products + (kept ? particle : micrograph->kept_count) * 2 * pixels;
    *products = (firn_products){cross, cross + pixels};
    return kept ? micrograph->observer->study->input->check_stop(err)
                : make_products(micrograph, particle, cross, err);
}

/* ---- All micrographs ---- */

/* The gain at which the free fit moves the centre of a micrograph's prior. */
#define CENTRE_GAIN 4

typedef struct {
    const firn_study *study;
    double precision;
    firn_micrograph_review review;
    firn_ctf_values *fitted;  /* [particle]: the result of the last pass */
    firn_ctf_values *visited; /* that of this pass; zeros for the particles of other ranks */
} results;

/* The values that the particles share may change what is best for each, so the search comes twice.
 */
static firn_status fit_freely(const results *all, int64_t item, firn_micrograph *m, firn_error *err)
{
    bool searches = all->study->request->defocus.defocus != FIRN_CTF_FIXED;
    if (m->precision > 0) {
        firn_estimate centre = firn_estimate_of(&all->review.centres, item);
        FIRN_TRY(firn_defocus_fit_centre(m, centre, err));
        m->centre_angstrom = *centre.gain > CENTRE_GAIN ? *centre.change : 0;
        all->review.first_centres_angstrom[item] = m->centre_angstrom;
    }
    for (int turn = 0; turn < (searches ? 2 : 1); turn++) {
        if (searches)
            FIRN_TRY(firn_defocus_search(m, err));
        FIRN_TRY(firn_phases_descend(m, err));
    }
    FIRN_TRY(firn_phases_record(m, item, &all->review.shared, &all->review.own, err));
    return m->precision > 0 ? firn_defocus_average(m, err) : FIRN_OK;
}

/* Each particle's defocus, with all else as the review has left it. */
static firn_status fit_again(const results *all, int64_t item, firn_micrograph *m, firn_error *err)
{
    const firn_study *study = all->study;
    for (int64_t p = 0; p < m->count; p++)
        m->values[p] = all->fitted[m->ids[p]];
    if (study->request->defocus.defocus != FIRN_CTF_BY_PARTICLE)
        return FIRN_OK;
    for (int64_t p = 0; p < m->count; p++) { /* the search is about the listed defocus */
        m->values[p].of[FIRN_CTF_DEFOCUS] = study->values[m->ids[p]].of[FIRN_CTF_DEFOCUS];
        m->values[p].of[FIRN_CTF_CHANGE] = study->values[m->ids[p]].of[FIRN_CTF_CHANGE];
    }
    if (m->precision > 0)
        m->centre_angstrom = *firn_estimate_of(&all->review.centres, item).kept;
    m->defoci_alone = true;
    FIRN_TRY(firn_defocus_search(m, err));
    FIRN_TRY(firn_phases_descend(m, err));
    return m->precision > 0 ? firn_defocus_average(m, err) : FIRN_OK;
}

static firn_status visit(const results *all, firn_observer *observer, int64_t item, bool again,
                         firn_error *err)
{
    const firn_ctf_request *request = all->study->request;
    const firn_runs *runs = &all->study->micrographs;
    firn_micrograph m;
    firn_status status = firn_micrograph_open(observer, runs->ids + runs->start[item],
                                              firn_run_size(runs, item), &m, err);
    m.precision = all->precision;
    if (status == FIRN_OK && firn_ctf_fits_phases(&request->defocus))
        status = (again ? fit_again : fit_freely)(all, item, &m, err);
    if (status == FIRN_OK && request->envelope.scope != FIRN_CTF_FIXED)
        status = firn_envelope_fit(&m, err);
    for (int64_t p = 0; status == FIRN_OK && p < m.count; p++)
        all->visited[m.ids[p]] = m.values[p];
    firn_micrograph_release(&m);
    return status;
}

static firn_status fit_micrograph(void *context, firn_observer *observer, int thread, int64_t item,
                                  firn_error *err)
{
    (void)thread;
    return visit(context, observer, item, false, err);
}

/* The images are read again only where the review has made a difference. */
static firn_status review_micrograph(void *context, firn_observer *observer, int thread,
                                     int64_t item, firn_error *err)
{
    (void)thread;
    const results *all = context;
    const firn_runs *runs = &all->study->micrographs;
    bool disturbed = firn_micrograph_review_apply(all->study, &all->review, item, all->fitted);
    if (all->precision > 0) {
        double moved_angstrom = *firn_estimate_of(&all->review.centres, item).kept -
                                all->review.first_centres_angstrom[item];
        disturbed |= fabs(moved_angstrom) * sqrt(all->precision) > 0.25;
    }
    if (disturbed)
        return visit(all, observer, item, true, err);
    for (int64_t i = runs->start[item]; i < runs->start[item + 1]; i++)
        all->visited[runs->ids[i]] = all->fitted[runs->ids[i]];
    return FIRN_OK;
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
static firn_status run_pass(firn_study *study, const char *name, firn_pass pass, results *all,
                            firn_error *err)
{
    int64_t count = study->input->particles->count;
    firn_progress progress;
    pass = (firn_pass){study->micrographs.count, count, pass.visit, all, &progress};
    memset(all->visited, 0, (size_t)count * sizeof *all->visited);
    firn_progress_start(&progress, name, count);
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
    FIRN_TRY(
        run_pass(study, "Fitting the particles", (firn_pass){.visit = fit_micrograph}, all, err));
    FIRN_TRY(firn_micrograph_review_decide(study, &all->review, err));
    return run_pass(study, "Reviewing the fits", (firn_pass){.visit = review_micrograph}, all, err);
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
