/* After the free fits of the micrographs: what is kept of them, and the log of that. */

#include "base/alloc.h"
#include "base/log.h"
#include "methods/ctf/micrograph.h"

/* A micrograph's defoci are fitted again if the values that they were fitted with have changed the
 * phase at the finest frequency by more than this. */
#define REFIT_RAD 0.1

/* A phase error at the finest frequency that costs 2% of the signal there. */
#define SMALL_OFFSET_RAD 0.2

firn_status firn_micrograph_review_open(const firn_study *study, bool has_prior,
                                        firn_micrograph_review *review, firn_error *err)
{
    const firn_ctf_defocus_request *request = &study->request->defocus;
    int64_t count = study->micrographs.count;
    FIRN_TRY(FIRN_ALLOCATE(review->first_centres_angstrom, count, err));
    FIRN_TRY(
        firn_estimates_create((firn_blocks){.count = has_prior}, count, &review->centres, err));
    FIRN_TRY(
        firn_estimates_create(firn_phases_blocks(request, false), count, &review->shared, err));
    return firn_estimates_create(firn_phases_blocks(request, true), study->input->particles->count,
                                 &review->own, err);
}

void firn_micrograph_review_close(firn_micrograph_review *review)
{
    free(review->centres.numbers);
    free(review->shared.numbers);
    free(review->own.numbers);
    free(review->first_centres_angstrom);
    *review = (firn_micrograph_review){0};
}

/* The phase at the finest frequency for 1 A of defocus. */
static double rad_per_angstrom(const firn_study *study, double voltage_kv)
{
    return FIRN_PI * firn_wavelength_angstrom(voltage_kv) *
           pow(firn_study_finest_frequency(study), 2);
}

/* Against their own half maps, all micrographs may seem a little off in one direction. The even
 * aberrations have judged what they share against the opposite half, which has no such bias. */
static void drop_small_common_offset(const firn_study *study, const firn_estimates *centres)
{
    double sum = 0, weights = 0;
    for (int64_t m = 0; m < centres->unit_count; m++) {
        firn_estimate centre = firn_estimate_of(centres, m);
        sum += *centre.matrix * *centre.change;
        weights += *centre.matrix;
    }
    double common = weights > 0 ? sum / weights : 0;
    if (fabs(common) * rad_per_angstrom(study, study->input->particles->optics[0].voltage_kv) >
        SMALL_OFFSET_RAD)
        return;
    for (int64_t m = 0; m < centres->unit_count; m++) {
        firn_estimate centre = firn_estimate_of(centres, m);
        *centre.gain -= *centre.matrix * common * (*centre.change - common / 2);
        *centre.change -= common;
    }
}

firn_status firn_micrograph_review_decide(const firn_study *study,
                                          const firn_micrograph_review *review, firn_error *err)
{
    firn_team *team = study->input->team;
    const firn_estimates *kinds[] = {&review->centres, &review->shared, &review->own};
    team->sum(team, review->first_centres_angstrom, (size_t)study->micrographs.count);
    for (int k = 0; k < 3; k++) {
        if (kinds[k]->unit_count == 0)
            continue;
        team->sum(team, kinds[k]->numbers, firn_estimates_length(kinds[k]));
        if (kinds[k] == &review->centres && study->request->even.wanted)
            drop_small_common_offset(study, kinds[k]);
        FIRN_TRY(firn_ctf_agree(team, firn_estimates_shrink(kinds[k], err), err));
    }
    return FIRN_OK;
}

/* An astigmatism is at right angles to the defocus, and disturbs its fit far less. */
static double phase_apart_rad(const firn_study *study, int64_t id, const firn_ctf_values *a,
                              const firn_ctf_values *b)
{
    const firn_particles *particles = study->input->particles;
    double voltage_kv = particles->optics[particles->optics_group[id]].voltage_kv;
    double s2 = pow(firn_study_finest_frequency(study), 2), d[FIRN_CTF_TERM_COUNT];
    for (int t = 0; t < FIRN_CTF_TERM_COUNT; t++)
        d[t] = fabs(a->of[t] - b->of[t]);
    double defocus = d[FIRN_CTF_DEFOCUS] + hypot(d[FIRN_CTF_ASTIG_COS], d[FIRN_CTF_ASTIG_SIN]) / 3;
    return d[FIRN_CTF_PHASE_DEG] * FIRN_RAD_PER_DEG +
           rad_per_angstrom(study, voltage_kv) * defocus +
           fabs(firn_ctf_quartic(voltage_kv, d[FIRN_CTF_CS_MM])) * s2 * s2;
}

bool firn_micrograph_review_apply(const firn_study *study, const firn_micrograph_review *review,
                                  int64_t micrograph, firn_ctf_values *values)
{
    const firn_ctf_defocus_request *request = &study->request->defocus;
    const firn_runs *runs = &study->micrographs;
    bool disturbed = false;
    for (int64_t i = runs->start[micrograph]; i < runs->start[micrograph + 1]; i++) {
        int64_t id = runs->ids[i];
        firn_ctf_values fitted = values[id];
        if (review->shared.unit_count > 0)
            firn_phases_set(request, false, &study->values[id],
                            firn_estimate_of(&review->shared, micrograph).kept, &values[id]);
        if (review->own.unit_count > 0)
            firn_phases_set(request, true, &study->values[id],
                            firn_estimate_of(&review->own, id).kept, &values[id]);
        disturbed |= phase_apart_rad(study, id, &fitted, &values[id]) > REFIT_RAD;
    }
    return disturbed;
}

/* ---- The log ---- */

double firn_rms_change(const firn_study *study, const firn_ctf_values *values, int index)
{
    int64_t count = study->input->particles->count;
    double squares = 0;
    for (int64_t id = 0; id < count; id++)
        squares += pow(values[id].of[index] - study->values[id].of[index], 2);
    return sqrt(squares / (double)count);
}

void firn_log_changes(const firn_study *study, const firn_ctf_values *values)
{
    const firn_ctf_defocus_request *request = &study->request->defocus;
    if (request->defocus != FIRN_CTF_FIXED)
        firn_log_line(" CTF refinement: the defoci change by %.0f A rms",
                      firn_rms_change(study, values, FIRN_CTF_DEFOCUS));
    if (request->astigmatism != FIRN_CTF_FIXED)
        firn_log_line(" CTF refinement: the astigmatism (U - V) changes by %.0f A rms",
                      2 * hypot(firn_rms_change(study, values, FIRN_CTF_ASTIG_COS),
                                firn_rms_change(study, values, FIRN_CTF_ASTIG_SIN)));
    if (request->phase_shift != FIRN_CTF_FIXED)
        firn_log_line(" CTF refinement: the phase shifts change by %.1f degrees rms",
                      firn_rms_change(study, values, FIRN_CTF_PHASE_DEG));
    if (request->spherical_aberration != FIRN_CTF_FIXED)
        firn_log_line(" CTF refinement: the spherical aberration changes by %.3f mm rms",
                      firn_rms_change(study, values, FIRN_CTF_CS_MM));
    if (study->request->envelope.scope != FIRN_CTF_FIXED)
        firn_log_line(
            " CTF refinement: the B-factors change by %.0f A^2 rms, and the scales by %.2f",
            firn_rms_change(study, values, FIRN_CTF_BFACTOR),
            firn_rms_change(study, values, FIRN_CTF_SCALE));
}
