#include "methods/ctf/fit.h"

#include "base/alloc.h"
#include "base/log.h"
#include "methods/ctf/study.h"

/* ---- Checks ---- */

firn_status firn_ctf_check_particles(const firn_particles *particles, firn_error *err)
{
    if (particles->phase_flipped)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has rlnCtfDataArePhaseFlipped, so its CTFs cannot be refined; "
                         "extract the particles again without --phase_flip",
                         particles->path);
    for (int g = 0; g < particles->optics_count; g++) {
        const firn_optics_group *group = &particles->optics[g];
        if (group->ctf_corrected || (group->premultiplied && particles->optics_sizes[g] > 0))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s': optics group %d has %s, so its CTFs cannot be refined; extract "
                             "the particles again without CTF correction",
                             particles->path, g + 1,
                             group->ctf_corrected ? "rlnCtfDataAreCtfCorrected"
                                                  : "rlnCtfDataAreCtfPremultiplied");
    }
    return FIRN_OK;
}

static firn_status check_band(const firn_study *study, const firn_ctf_band *band, const char *name,
                              firn_error *err)
{
    for (int shell = 1; shell < study->shell_count; shell++)
        if (firn_study_uses(study, band, shell))
            return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "the fit of %s starts at %g A, but no shell that it may use has an FSC above "
                     "%g; start it at a lower resolution, or refine the map further",
                     name, band->lowest_angstrom, FIRN_CTF_LEAST_FSC);
}

static firn_status check_request(const firn_study *study, firn_error *err)
{
    const firn_ctf_request *request = study->request;
    const firn_particles *particles = study->input->particles;
    if (firn_ctf_fits_phases(&request->defocus))
        FIRN_TRY(check_band(study, &request->defocus.band, "the defocus", err));
    if (request->envelope.scope != FIRN_CTF_FIXED)
        FIRN_TRY(check_band(study, &request->envelope.band, "the B-factors", err));
    if (request->odd.wanted)
        FIRN_TRY(check_band(study, &request->odd.band, "the beam tilt", err));
    if (request->even.wanted)
        FIRN_TRY(check_band(study, &request->even.band, "the even aberrations", err));
    if (request->magnification.wanted)
        FIRN_TRY(check_band(study, &request->magnification.band, "the magnification", err));
    for (int g = 0; request->odd.wanted && request->odd.order < 3 && g < study->groups.count; g++)
        if (particles->optics_sizes[g] > 0 && particles->optics[g].spherical_aberration_mm == 0)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s': optics group %d has no spherical aberration, so a beam tilt "
                             "has no effect; --odd_aberr_max_n 3 fits the coma itself",
                             particles->path, g + 1);
    return FIRN_OK;
}

/* ---- Magnification ---- */

firn_stretch firn_ctf_stretch(const firn_geometry *geometry)
{
    const double(*m)[2] = geometry->magnification;
    double turned = hypot(m[0][0] + m[1][1], m[1][0] - m[0][1]) / 2;
    double mirrored = hypot(m[0][0] - m[1][1], m[1][0] + m[0][1]) / 2;
    return (firn_stretch){fmax(turned, mirrored), 2 * fmin(turned, mirrored)};
}

/* ---- The fits ---- */

int firn_ctf_reference_size(int box_px, const double *fsc)
{
    return firn_study_size(box_px, firn_study_shell_count(box_px, fsc));
}

static firn_ctf_columns columns_of(const firn_ctf_request *request)
{
    const firn_ctf_defocus_request *defocus = &request->defocus;
    return (firn_ctf_columns){
        .phase_shift = defocus->phase_shift != FIRN_CTF_FIXED,
        .defocus = defocus->defocus != FIRN_CTF_FIXED || defocus->astigmatism != FIRN_CTF_FIXED ||
                   (request->magnification.wanted && !request->magnification.keep_defocus),
        .spherical_aberration = defocus->spherical_aberration != FIRN_CTF_FIXED,
        .envelope = request->envelope.scope != FIRN_CTF_FIXED,
        .beam_tilt = request->odd.wanted,
        .odd = request->odd.wanted && request->odd.order >= 3,
        .even = request->even.wanted,
        .magnification = request->magnification.wanted};
}

/* Collective. */
static firn_status fit(firn_study *study, firn_error *err)
{
    const firn_ctf_request *request = study->request;
    const firn_particles *particles = study->input->particles;
    firn_log_line(" CTF refinement: %lld particles, with the half maps up to %.2f A",
                  (long long)particles->count, 1 / firn_study_finest_frequency(study));
    if (firn_ctf_fits_groups(request))
        FIRN_TRY(firn_study_fit_groups(study, err));
    if (request->magnification.wanted && request->magnification.keep_defocus)
        firn_study_read_values(study);
    if (firn_ctf_fits_phases(&request->defocus) || request->envelope.scope != FIRN_CTF_FIXED)
        FIRN_TRY(firn_study_fit_micrographs(study, err));
    return FIRN_OK;
}

/* The shift that comes with a beam tilt alone has served the other fits, and is not stored. */
static firn_status store(const firn_study *study, const firn_zernike *first_odd, firn_error *err)
{
    const firn_ctf_input *input = study->input;
    firn_ctf_columns columns = columns_of(study->request);
    for (int g = 0; !columns.odd && g < input->particles->optics_count; g++)
        input->particles->optics[g].odd = first_odd[g];
    for (int64_t id = 0; input->defocus_change_angstrom && id < input->particles->count; id++)
        input->defocus_change_angstrom[id] = study->values[id].of[FIRN_CTF_CHANGE];
    return firn_ctf_values_write(study->values, columns, input->particles, err);
}

firn_status firn_ctf_fit(const firn_ctf_request *request, const firn_ctf_input *input,
                         firn_error *err)
{
    firn_study study = {0};
    firn_zernike *first_odd = NULL;
    firn_status status = FIRN_ALLOCATE(first_odd, input->particles->optics_count, err);
    for (int g = 0; status == FIRN_OK && g < input->particles->optics_count; g++)
        first_odd[g] = input->particles->optics[g].odd;
    if (status == FIRN_OK)
        status = firn_study_open(request, input, &study, err);
    if (status == FIRN_OK)
        status = check_request(&study, err);
    status = firn_ctf_agree(input->team, status, err);
    if (status == FIRN_OK)
        status = fit(&study, err);
    if (status == FIRN_OK)
        status = firn_ctf_agree(input->team, store(&study, first_odd, err), err);
    firn_study_close(&study);
    free(first_odd);
    return status;
}
