/* How well each shell of a half map predicts the particles, and how much noise is left. */
#include <string.h>

#include "base/alloc.h"
#include "methods/ctf/pass.h"

/* Sums over a shell. Y is the slice of the other half, and Z that of the particle's own. */
enum {
    PIXELS,
    IMAGE_POWER, /* |X|^2 */
    CTF_POWER,   /* C^2 */
    CROSS,       /* C Re(X conj Y) */
    OWN_CROSS,   /* C Re(X conj Z) */
    POWER,       /* C^2 |Y|^2 */
    MUTUAL,      /* C^2 Re(Z conj Y) */
    SUM_COUNT,
};

typedef double shell_sums[SUM_COUNT];

typedef struct {
    const firn_study *study;
    const firn_ctf_values *values;
    shell_sums *groups;  /* [optics group][shell] */
    shell_sums *threads; /* [thread][shell] */
} survey;

static firn_status measure(void *context, firn_observer *o, int thread, int64_t item,
                           firn_error *err)
{
    const survey *all = context;
    int64_t id = all->study->sample.ids[item], shells = all->study->shell_count;
    FIRN_TRY(firn_observer_read(o, id, err));
    firn_observer_slice(o, id, false, o->slices[0]);
    firn_observer_slice(o, id, true, o->slices[1]);
    firn_observer_ctf(o, &all->values[id], false);

    shell_sums *sums = all->threads + thread * shells;
    memset(sums, 0, (size_t)shells * sizeof *sums);
    for (int i = 0; i < o->count; i++) {
        firn_complex x = o->image[i], y = o->slices[0][i], z = o->slices[1][i];
        double c = o->sine[i], *sum = sums[o->shell[i]];
        sum[PIXELS]++;
        sum[IMAGE_POWER] += firn_inner(x, x);
        sum[CTF_POWER] += c * c;
        sum[CROSS] += c * firn_inner(x, y);
        sum[OWN_CROSS] += c * firn_inner(x, z);
        sum[POWER] += c * c * firn_inner(y, y);
        sum[MUTUAL] += c * c * firn_inner(z, y);
    }
#pragma omp critical(firn_ctf_survey)
    for (int j = 0; j < shells; j++)
        for (int k = 0; k < SUM_COUNT; k++)
            all->groups[o->group * shells + j][k] += sums[j][k];
    return FIRN_OK;
}

static double noise_weight(const double *sum, double gain)
{
    double residual = sum[IMAGE_POWER] - 2 * gain * sum[CROSS] + gain * gain * sum[POWER];
    return sum[IMAGE_POWER] > 0 ? 2 * sum[PIXELS] / fmax(residual, 1e-4 * sum[IMAGE_POWER]) : 0;
}

/* Gives the correlation of the particles with the maps, in standard deviations. */
static double conclude(const survey *all, firn_calibration *calibration)
{
    int64_t shells = all->study->shell_count, groups = all->study->groups.count;
    double cross = 0, variance = 0;
    for (int j = 1; j < shells; j++) {
        shell_sums sum = {0};
        for (int64_t g = 0; g < groups; g++)
            for (int k = 0; k < SUM_COUNT; k++)
                sum[k] += all->groups[g * shells + j][k];
        bool predicts = sum[CROSS] > 0 && sum[POWER] > 0;
        calibration->gain[j] = predicts ? sum[CROSS] / sum[POWER] : 0;
        calibration->own_gain[j] = predicts && sum[MUTUAL] > 0 ? sum[CROSS] / sum[MUTUAL] : 0;
        if (all->values == all->study->values)
            calibration->echo[j] = predicts ? (sum[OWN_CROSS] - sum[CROSS]) / sum[CTF_POWER] : 0;
        for (int64_t g = 0; g < groups; g++)
            calibration->noise_weight[g * shells + j] =
                noise_weight(all->groups[g * shells + j], calibration->gain[j]);
        double weight = noise_weight(sum, calibration->gain[j]);
        cross += weight * sum[CROSS];
        variance += weight * sum[POWER];
    }
    return variance > 0 ? cross / sqrt(variance) : 0;
}

firn_status firn_study_calibrate(firn_study *study, const firn_ctf_values *values, firn_error *err)
{
    firn_team *team = study->input->team;
    int64_t shells = study->shell_count, group_shells = study->groups.count * shells;
    survey all = {.study = study, .values = values};
    firn_status status =
        FIRN_ALLOCATE(all.groups, group_shells + study->thread_count * shells, err);
    status = firn_ctf_agree(team, status, err);
    if (status == FIRN_OK) {
        all.threads = all.groups + group_shells;
        status = firn_study_run_sample(study, (firn_pass){.visit = measure, .context = &all}, err);
    }
    if (status == FIRN_OK) {
        team->sum(team, (double *)all.groups, (size_t)group_shells * SUM_COUNT);
        double deviations = conclude(&all, &study->calibration);
        if (!(deviations > 4))
            status = firn_fail(
                err, FIRN_BAD_INPUT,
                "the particles of '%s' do not match the half maps: they correlate "
                "by %.1f standard deviations. Check that the poses and the maps "
                "come from one refinement, the maps' pixel size, and the images' contrast",
                study->input->particles->path, deviations);
        status = firn_ctf_agree(team, status, err);
    }
    free(all.groups);
    return status;
}
