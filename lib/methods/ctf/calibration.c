/* How well each shell of a half map predicts the particles, and how much noise is left. */
#include "base/alloc.h"
#include "methods/ctf/pass.h"

/* The calibration's sums of backend/observer.h over a shell, and then the number of its pixels. */
enum { PIXELS = FIRN_SUM_POWER + 1, SUM_COUNT };

typedef double shell_sums[SUM_COUNT];

typedef struct {
    firn_study *study;
    const firn_ctf_values *values;
    shell_sums *groups; /* [optics group][shell] */
} survey;

static firn_status measure_group(const survey *all, int group, const int64_t *ids, int count,
                                 firn_error *err)
{
    firn_study *study = all->study;
    firn_pixel_sums *sums = NULL;
    FIRN_TRY(firn_study_focus(study, group, err));
    FIRN_TRY(FIRN_ALLOCATE(sums, study->pixels.list.count, err));
    firn_status status =
        firn_study_sum_pixels(study, ids, count, all->values, FIRN_FOR_CALIBRATION, sums, err);
    for (int i = 0; i < study->pixels.list.count; i++) {
        double *sum = all->groups[group * study->shell_count + study->pixels.shell[i]];
        for (int k = 0; k < PIXELS; k++)
            sum[k] += sums[i].of[k];
        sum[PIXELS] += count;
    }
    free(sums);
    return status;
}

static firn_status measure(void *context, int64_t first, int64_t end, firn_error *err)
{
    const survey *all = context;
    const int64_t *ids = all->study->sample.ids;
    const int32_t *group_of = all->study->input->particles->optics_group;
    for (int64_t next = first; first < end; first = next) {
        while (next < end && group_of[ids[next]] == group_of[ids[first]])
            next++;
        FIRN_TRY(measure_group(all, group_of[ids[first]], ids + first, (int)(next - first), err));
    }
    return FIRN_OK;
}

static double noise_weight(const double *sum, double gain)
{
    double residual = sum[FIRN_SUM_IMAGE_POWER] - 2 * gain * sum[FIRN_SUM_CROSS] +
                      gain * gain * sum[FIRN_SUM_POWER];
    return sum[FIRN_SUM_IMAGE_POWER] > 0
               ? 2 * sum[PIXELS] / fmax(residual, 1e-4 * sum[FIRN_SUM_IMAGE_POWER])
               : 0;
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
        bool predicts = sum[FIRN_SUM_CROSS] > 0 && sum[FIRN_SUM_POWER] > 0;
        calibration->gain[j] = predicts ? sum[FIRN_SUM_CROSS] / sum[FIRN_SUM_POWER] : 0;
        calibration->own_gain[j] =
            predicts && sum[FIRN_SUM_MUTUAL] > 0 ? sum[FIRN_SUM_CROSS] / sum[FIRN_SUM_MUTUAL] : 0;
        if (all->values == all->study->values)
            calibration->echo[j] =
                predicts ? (sum[FIRN_SUM_OWN_CROSS] - sum[FIRN_SUM_CROSS]) / sum[FIRN_SUM_CTF_POWER]
                         : 0;
        for (int64_t g = 0; g < groups; g++)
            calibration->noise_weight[g * shells + j] =
                noise_weight(all->groups[g * shells + j], calibration->gain[j]);
        double weight = noise_weight(sum, calibration->gain[j]);
        cross += weight * sum[FIRN_SUM_CROSS];
        variance += weight * sum[FIRN_SUM_POWER];
    }
    return variance > 0 ? cross / sqrt(variance) : 0;
}

firn_status firn_study_calibrate(firn_study *study, const firn_ctf_values *values, firn_error *err)
{
    firn_team *team = study->input->team;
    int64_t shells = study->shell_count, group_shells = study->groups.count * shells;
    survey all = {.study = study, .values = values};
    firn_status status = firn_ctf_agree(team, FIRN_ALLOCATE(all.groups, group_shells, err), err);
    if (status == FIRN_OK)
        status = firn_study_run_sample(study, (firn_pass){.visit = measure, .context = &all}, err);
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
