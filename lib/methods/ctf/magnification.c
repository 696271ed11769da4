/* The magnification matrix of an optics group.
 *
 * The residual is taken against the particle's own half and the slope from the other, so that the
 * noise of neither map pulls the size of the particle. */
#include "methods/ctf/groups.h"
#include "methods/linear.h"

/* The slopes say nothing of a larger change. */
#define LARGEST_STEP 0.03

/* The matrix of each unknown, row by row. They are orthogonal, with a squared length of 2. */
static const double part_matrices[4][4] = {
    {0, 1, -1, 0}, {1, 0, 0, 1}, {1, 0, 0, -1}, {0, 1, 1, 0}};

firn_blocks firn_magnification_blocks(void)
{
    return (firn_blocks){4, {0, 1, 2, 2}};
}

void firn_magnification_split(double step[2][2], double parts[4])
{
    for (int u = 0; u < 4; u++) {
        parts[u] = 0;
        for (int a = 0; a < 4; a++)
            parts[u] += part_matrices[u][a] * step[a / 2][a % 2] / 2;
    }
}

void firn_magnification_join(const double parts[4], double step[2][2])
{
    for (int a = 0; a < 4; a++) {
        step[a / 2][a % 2] = 0;
        for (int u = 0; u < 4; u++)
            step[a / 2][a % 2] += part_matrices[u][a] * parts[u];
    }
}

void firn_magnification_follow(double total[2][2], double step[2][2])
{
    const double old[2][2] = {{total[0][0], total[0][1]}, {total[1][0], total[1][1]}};
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            total[i][j] += step[i][j] + step[i][0] * old[0][j] + step[i][1] * old[1][j];
}

/* Adds a pixel's share of the normal equations. */
static void add_pixel(const firn_pixel_sums *sums, const double q[2], double weight, double gain,
                      double *pull, double *matrix)
{
    const double *slope = sums->of + FIRN_SUM_PULL, *stiffness = sums->of + FIRN_SUM_STIFFNESS;
    double moves[4][2]; /* of the frequency, by unknown */
    for (int u = 0; u < 4; u++) {
        const double *part = part_matrices[u];
        double x = moves[u][0] = part[0] * q[0] + part[1] * q[1];
        double y = moves[u][1] = part[2] * q[0] + part[3] * q[1];
        pull[u] += weight * (slope[0] * x + slope[1] * y);
        for (int v = 0; v <= u; v++)
            matrix[4 * u + v] += weight * gain *
                                 ((stiffness[0] * x + stiffness[1] * y) * moves[v][0] +
                                  (stiffness[1] * x + stiffness[2] * y) * moves[v][1]);
    }
}

firn_finding firn_fit_magnification(const firn_study *study, const firn_pixel_sums *sums)
{
    const firn_observed_pixels *list = &study->pixels.list;
    const firn_calibration *calibration = &study->calibration;
    double pull[4] = {0}, step[2][2], largest = LARGEST_STEP;
    firn_finding finding = {.unknown_count = 4};
    for (int i = 0; i < list->count; i++) {
        int shell = study->pixels.shell[i];
        if (!firn_study_uses(study, &study->request->magnification.band, shell) ||
            calibration->own_gain[shell] == 0)
            continue;
        double gain = calibration->gain[shell], q[2] = {list->qx[i], list->qy[i]};
        double weight = gain * firn_study_noise_weights(study)[shell];
        finding.signal += weight * gain * sums[i].of[FIRN_SUM_POWER];
        add_pixel(&sums[i], q, weight, gain, pull, finding.matrix);
    }
    finding.gain = firn_solve_normal(4, finding.matrix, pull, finding.change);
    finding.change_rad = finding.signal > 0 ? sqrt(2 * finding.gain / finding.signal) : 0;
    firn_magnification_join(finding.change, step);
    for (int a = 0; a < 4; a++)
        largest = fmax(largest, fabs(step[a / 2][a % 2]));
    for (int u = 0; u < 4; u++)
        finding.change[u] *= LARGEST_STEP / largest;
    return finding;
}

static void keep_size_and_turn(const firn_study *study, double (*steps)[2][2])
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
    if (study->request->magnification.keep_size_and_turn)
        keep_size_and_turn(study, steps);
    firn_group_pixels_release(&study->pixels);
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
