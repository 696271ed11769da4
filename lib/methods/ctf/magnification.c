/* The magnification matrix of an optics group.
 *
 * The residual is taken against the particle's own half and the slope from the other, so that the
 * noise of neither map pulls the size of the particle. */
#include "methods/ctf/groups.h"
#include "methods/ctf/linear.h"

/* The slopes say nothing of a larger change. */
#define LARGEST_STEP 0.03

firn_finding firn_fit_magnification(const firn_observer *observer, const firn_pixel_sums *sums,
                                    double step[2][2])
{
    const firn_study *study = observer->study;
    const firn_calibration *calibration = &study->calibration;
    double matrix[4 * 4] = {0}, pull[4] = {0}, x[4], largest = LARGEST_STEP;
    firn_finding finding = {.unknown_count = 4};
    for (int i = 0; i < observer->count; i++) {
        int shell = observer->shell[i];
        if (!firn_study_uses(study, &study->request->magnification.band, shell) ||
            calibration->own_gain[shell] == 0)
            continue;
        double gain = calibration->gain[shell], q[2] = {observer->qx[i], observer->qy[i]};
        double weight =
            gain * calibration->noise_weight[observer->group * study->shell_count + shell];
        finding.signal += weight * gain * sums[i].power;
        for (int a = 0; a < 4; a++) {
            pull[a] += weight * sums[i].pull[a / 2] * q[a % 2];
            for (int b = 0; b <= a; b++)
                matrix[4 * a + b] +=
                    weight * gain * sums[i].stiffness[a / 2 + b / 2] * q[a % 2] * q[b % 2];
        }
    }
    finding.gain = firn_solve_normal(4, matrix, pull, x);
    finding.change_rad = finding.signal > 0 ? sqrt(2 * finding.gain / finding.signal) : 0;
    for (int a = 0; a < 4; a++)
        largest = fmax(largest, fabs(x[a]));
    for (int a = 0; a < 4; a++)
        step[a / 2][a % 2] = x[a] * LARGEST_STEP / largest;
    return finding;
}

void firn_magnification_keep_size(const firn_study *study, double (*steps)[2][2])
{
    double growth = 0;
    for (int64_t g = 0; g < study->groups.count; g++)
        growth += (steps[g][0][0] + steps[g][1][1]) / 2 * (double)firn_run_size(&study->groups, g) /
                  (double)study->input->particles->count;
    for (int64_t g = 0; g < study->groups.count; g++) {
        steps[g][0][0] -= growth;
        steps[g][1][1] -= growth;
        steps[g][0][1] = steps[g][1][0] = (steps[g][0][1] + steps[g][1][0]) / 2;
    }
}

/* The change that makes the defocus matrix Z into B^T Z B, with B the inverse of 1 + step. */
static firn_ctf_values defocus_change(const firn_ctf_values *values, double step[2][2])
{
    const double *of = values->of;
    double determinant = (1 + step[0][0]) * (1 + step[1][1]) - step[0][1] * step[1][0];
    double b[2][2] = {{1 + step[1][1], -step[0][1]}, {-step[1][0], 1 + step[0][0]}};
    double z[2][2] = {{of[FIRN_CTF_DEFOCUS] + of[FIRN_CTF_ASTIG_COS], of[FIRN_CTF_ASTIG_SIN]},
                      {of[FIRN_CTF_ASTIG_SIN], of[FIRN_CTF_DEFOCUS] - of[FIRN_CTF_ASTIG_COS]}};
    double d[2][2];
    for (int i = 0; i < 2; i++) {
        for (int j = 0; j < 2; j++) {
            d[i][j] = -z[i][j];
            for (int k = 0; k < 4; k++)
                d[i][j] +=
                    b[k / 2][i] * z[k / 2][k % 2] * b[k % 2][j] / (determinant * determinant);
        }
    }
    return (firn_ctf_values){{[FIRN_CTF_DEFOCUS] = (d[0][0] + d[1][1]) / 2,
                              [FIRN_CTF_ASTIG_COS] = (d[0][0] - d[1][1]) / 2,
                              [FIRN_CTF_ASTIG_SIN] = d[0][1]}};
}

static void keep_rings(firn_study *study, const int64_t *ids, int64_t count, double step[2][2])
{
    firn_ctf_values mean = {0};
    for (int64_t i = 0; i < count; i++)
        for (int v = FIRN_CTF_DEFOCUS; v <= FIRN_CTF_ASTIG_SIN; v++)
            mean.of[v] += study->values[ids[i]].of[v] / (double)count;
    firn_ctf_values common = defocus_change(&mean, step);
    for (int64_t i = 0; i < count; i++) {
        firn_ctf_values *values = &study->values[ids[i]], own = defocus_change(values, step);
        for (int v = FIRN_CTF_DEFOCUS; v <= FIRN_CTF_ASTIG_SIN; v++)
            values->of[v] += v == FIRN_CTF_DEFOCUS || study->request->magnification.own_astigmatism
                                 ? own.of[v]
                                 : common.of[v];
    }
}

void firn_magnification_apply(firn_study *study, double (*steps)[2][2])
{
    firn_particles *particles = study->input->particles;
    for (int g = 0; g < particles->optics_count; g++) {
        firn_geometry *geometry = &particles->optics[g].geometry, old = *geometry;
        for (int i = 0; i < 2; i++)
            for (int j = 0; j < 2; j++)
                geometry->magnification[i][j] += steps[g][i][0] * old.magnification[0][j] +
                                                 steps[g][i][1] * old.magnification[1][j];
    }
    const firn_runs *micrographs = &study->micrographs;
    for (int64_t m = 0; m < micrographs->count; m++) {
        const int64_t *ids = micrographs->ids + micrographs->start[m];
        keep_rings(study, ids, firn_run_size(micrographs, m),
                   steps[particles->optics_group[ids[0]]]);
    }
}
