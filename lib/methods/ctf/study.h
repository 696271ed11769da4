/* Private to lib/methods/ctf: what the fits share.
 *
 * A particle's centred transform X is gain C Y plus noise, where Y is the slice of a half map. A
 * cost is a negative log-likelihood, and a gain in cost is a fall of it. */
#ifndef FIRN_METHODS_CTF_STUDY_H
#define FIRN_METHODS_CTF_STUDY_H

#include "methods/ctf/pixels.h"
#include "methods/ctf/request.h"
#include "methods/ctf/values.h"

/* Particles in runs, each in the order of the files. */
typedef struct {
    int64_t count;
    int64_t *start; /* [count + 1], in ids */
    int64_t *ids;
} firn_runs;

/* By the maps' shell. All are 0 where the FSC is too low. */
typedef struct {
    double *gain;     /* of the other half's slice, or of the own one less its echo */
    double *own_gain; /* that which gives the own half's slice the signal of the image */
    /* The own half holds the particle's noise, which adds echo C to Re(X conj Y). */
    double *echo;
    double *noise_weight; /* [optics group][shell]: 1 / sigma^2 */
} firn_calibration;

typedef struct {
    const firn_ctf_request *request;
    const firn_ctf_input *input;
    firn_padded_shape shape;
    int shell_count;          /* that the fits may use */
    firn_group_pixels pixels; /* of the group that the study is focused on */

    /* Only on workers. */
    float *masked_maps; /* [half][voxel]; NULL without a mask */
    firn_reference *halves[2];
    firn_observer *observer;

    firn_ctf_values *values; /* [particle] */
    firn_runs groups;        /* one for each optics group */
    firn_runs micrographs;   /* the particles that share a micrograph and an optics group */
    firn_runs sample;        /* about a thousand runs of one, with some of each group */
    firn_calibration calibration;
} firn_study;

/* The shells up to the last with a high enough FSC. */
static inline int firn_study_shell_count(int box_px, const double *fsc)
{
    int last = box_px / 2;
    while (last > 0 && !(fsc[last] >= FIRN_CTF_LEAST_FSC))
        last--;
    return last + 1;
}

/* Of references that hold those shells, with room for their slopes. */
static inline int firn_study_size(int box_px, int shell_count)
{
    return 2 * (shell_count + 1 < box_px / 2 ? shell_count + 1 : box_px / 2);
}

/* *study starts as {0}, and is closed also after a failure. */
FIRN_NODISCARD firn_status firn_study_open(const firn_ctf_request *request,
                                           const firn_ctf_input *input, firn_study *study,
                                           firn_error *err);

void firn_study_close(firn_study *study);

/* Takes the particles' values from the input, as opening does. */
void firn_study_read_values(firn_study *study);

/* Lists an optics group's pixels, and gives them to the observer. That costs nothing if the study
 * is on that group already, so whoever changes a group releases study->pixels. */
FIRN_NODISCARD firn_status firn_study_focus(firn_study *study, int group, firn_error *err);

/* By shell, of the group that the study is focused on. */
static inline const double *firn_study_noise_weights(const firn_study *study)
{
    return study->calibration.noise_weight + (int64_t)study->pixels.group * study->shell_count;
}

static inline int64_t firn_run_size(const firn_runs *runs, int64_t run)
{
    return runs->start[run + 1] - runs->start[run];
}

/* Collective. Inline, so that static analysis sees that a rank's own failure stands. */
FIRN_NODISCARD static inline firn_status firn_ctf_agree(firn_team *team, firn_status status,
                                                        firn_error *err)
{
    firn_status agreed = team->agree(team, "refining the CTFs", status, err);
    return agreed != FIRN_OK ? agreed : status;
}

/* That the fits may use, in 1/A. */
static inline double firn_study_finest_frequency(const firn_study *study)
{
    return (study->shell_count - 1) / (study->shape.box_px * study->shape.pixel_angstrom);
}

/* Whether a shell is in a band, and has a high enough FSC. */
bool firn_study_uses(const firn_study *study, const firn_ctf_band *band, int shell);

/* ---- The steps of a fit. All are collective. ---- */

/* Measures study->calibration on the sample. The echo belongs to the study's own values, and stays
 * as it is if others are given. */
FIRN_NODISCARD firn_status firn_study_calibrate(firn_study *study, const firn_ctf_values *values,
                                                firn_error *err);

/* Aberrations and magnification. */
FIRN_NODISCARD firn_status firn_study_fit_groups(firn_study *study, firn_error *err);

/* The values of particles and micrographs. */
FIRN_NODISCARD firn_status firn_study_fit_micrographs(firn_study *study, firn_error *err);

static inline bool firn_ctf_fits_groups(const firn_ctf_request *request)
{
    return request->odd.wanted || request->even.wanted || request->magnification.wanted;
}

static inline bool firn_ctf_fits_phases(const firn_ctf_defocus_request *request)
{
    return request->phase_shift != FIRN_CTF_FIXED || request->defocus != FIRN_CTF_FIXED ||
           request->astigmatism != FIRN_CTF_FIXED ||
           request->spherical_aberration != FIRN_CTF_FIXED;
}

#endif
