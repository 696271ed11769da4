#include "methods/ctf/pass.h"

#include <omp.h>

#include "base/alloc.h"

/* Each thread of a worker reads about so many pixels between two reports of progress. */
#define ROUND_PIXELS 2e8

firn_status firn_study_run(const firn_study *study, const firn_pass *pass, firn_error *err)
{
    firn_team *team = study->input->team;
    int worker = team->rank - study->input->first_worker;
    int workers = team->size - study->input->first_worker;
    double threads = worker >= 0 ? omp_get_max_threads() : 0;
    team->sum(team, &threads, 1);
    double pixels = (double)pass->particle_count * study->shape.box_px * study->shape.box_px;
    int64_t rounds =
        1 + (int64_t)fmin(pixels / threads / ROUND_PIXELS, (double)pass->item_count / workers);

    for (int64_t turn = 0; turn < rounds; turn++) {
        int64_t part = worker * rounds + turn, parts = workers * rounds;
        int64_t first = pass->item_count * part / parts;
        int64_t end = pass->item_count * (part + 1) / parts;
        firn_status status =
            worker >= 0 && first < end ? pass->visit(pass->context, first, end, err) : FIRN_OK;
        if (status == FIRN_OK)
            status = study->input->check_stop(err);
        FIRN_TRY(firn_ctf_agree(team, status, err));
        firn_progress_add(pass->progress, pass->particle_count * (turn + 1) / rounds -
                                              pass->particle_count * turn / rounds);
    }
    return FIRN_OK;
}

firn_status firn_study_run_sample(const firn_study *study, firn_pass pass, firn_error *err)
{
    firn_progress progress;
    pass.item_count = pass.particle_count = study->sample.count;
    pass.progress = &progress;
    firn_progress_start(&progress, "Measuring signal and noise", pass.particle_count);
    firn_status status = firn_study_run(study, &pass, err);
    firn_progress_finish(&progress);
    return status;
}

firn_status firn_study_describe(const firn_study *study, const int64_t *ids, int count,
                                const firn_ctf_values *values, firn_observed_particle **out,
                                firn_error *err)
{
    const firn_optics_group *optics = study->pixels.optics;
    double pixel_angstrom = optics->geometry.pixel_angstrom;
    int centre = optics->geometry.box_px / 2;
    FIRN_TRY(FIRN_ALLOCATE(*out, count, err));
#pragma omp parallel for
    for (int p = 0; p < count; p++) {
        const firn_ctf_pose *pose = &study->input->poses[ids[p]];
        firn_matrix orientation = firn_euler_to_matrix(pose->angles);
        (*out)[p] = (firn_observed_particle){
            .id = ids[p],
            .half = study->input->particles->half[ids[p]] - 1,
            .axes = firn_slice_axes_of(&orientation),
            .centre = {(float)(centre - pose->origin_x_angstrom / pixel_angstrom),
                       (float)(centre - pose->origin_y_angstrom / pixel_angstrom)},
            .ctf = firn_ctf_from_values(optics, &values[ids[p]])};
    }
    return FIRN_OK;
}

firn_status firn_study_sum_pixels(const firn_study *study, const int64_t *ids, int count,
                                  const firn_ctf_values *values, firn_pixel_purpose purpose,
                                  firn_pixel_sums *sums, firn_error *err)
{
    const firn_group_pixels *pixels = &study->pixels;
    firn_observed_particle *particles = NULL;
    float *own_gain = NULL;
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(own_gain, pixels->list.length, err));
    for (int i = 0; i < pixels->list.count; i++)
        own_gain[i] = (float)study->calibration.own_gain[pixels->shell[i]];
    firn_status status = firn_study_describe(study, ids, count, values, &particles, err);
    if (status == FIRN_OK)
        status = study->observer->operations->sum_pixels(study->observer, particles, count, purpose,
                                                         own_gain, sums, err);
    free(particles);
    free(own_gain);
    return status;
}
