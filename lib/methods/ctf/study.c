#include "methods/ctf/study.h"

#include <string.h>

#include "base/alloc.h"
#include "volume/mask.h"

enum { SAMPLE_SIZE = 1000, LEAST_SAMPLE_OF_GROUP = 40 };

/* ---- Lists of particles ---- */

static void release_runs(firn_runs *runs)
{
    free(runs->start);
    free(runs->ids);
}

/* Run r gets the particles with run_of[id] == r, in the given order, or else in that of ids. */
static firn_status sort_into_runs(const int32_t *run_of, const int64_t *order, int64_t id_count,
                                  int64_t run_count, firn_runs *runs, firn_error *err)
{
    runs->count = run_count;
    FIRN_TRY(FIRN_ALLOCATE(runs->start, run_count + 2, err));
    FIRN_TRY(FIRN_ALLOCATE(runs->ids, id_count, err));
    for (int64_t id = 0; id < id_count; id++)
        runs->start[run_of[id] + 2]++;
    for (int64_t run = 0; run < run_count; run++)
        runs->start[run + 2] += runs->start[run + 1];
    for (int64_t i = 0; i < id_count; i++) {
        int64_t id = order ? order[i] : i;
        runs->ids[runs->start[run_of[id] + 1]++] = id;
    }
    return FIRN_OK;
}

/* Ids are sorted by micrograph. Without names, each particle stands alone. */
static int32_t number_micrographs(const firn_particles *particles, const firn_runs *groups,
                                  int32_t *micrograph_of)
{
    const char *const *names = firn_table_texts(particles->table, "rlnMicrographName");
    int32_t count = 0;
    for (int64_t g = 0; g < groups->count; g++) {
        for (int64_t i = groups->start[g]; i < groups->start[g + 1]; i++) {
            count += i == groups->start[g] || !names ||
                     strcmp(names[groups->ids[i]], names[groups->ids[i - 1]]) != 0;
            micrograph_of[groups->ids[i]] = count - 1;
        }
    }
    return count;
}

static firn_status list_micrographs(firn_study *study, firn_error *err)
{
    const firn_particles *particles = study->input->particles;
    int32_t *micrograph_of = NULL;
    firn_runs groups = {0};
    FIRN_TRY(FIRN_ALLOCATE(micrograph_of, particles->count, err));
    firn_status status = sort_into_runs(particles->optics_group, NULL, particles->count,
                                        particles->optics_count, &groups, err);
    if (status == FIRN_OK)
        status = sort_into_runs(micrograph_of, particles->file_order, particles->count,
                                number_micrographs(particles, &groups, micrograph_of),
                                &study->micrographs, err);
    release_runs(&groups);
    free(micrograph_of);
    return status;
}

/* The golden ratio spreads the sample evenly, and falls in with no period of the rows. */
static firn_status choose_sample(firn_study *study, firn_error *err)
{
    const firn_runs *groups = &study->groups;
    firn_runs *sample = &study->sample;
    int64_t all = study->input->particles->count;
    FIRN_TRY(FIRN_ALLOCATE(sample->start, all + 1, err));
    FIRN_TRY(FIRN_ALLOCATE(sample->ids, all, err));
    for (int64_t g = 0; g < groups->count; g++) {
        int64_t size = firn_run_size(groups, g);
        for (int64_t i = 0; i < size; i++)
            if (fmod((double)i * 0.6180339887498949, 1) <
                fmax(SAMPLE_SIZE / (double)all, LEAST_SAMPLE_OF_GROUP / (double)size))
                sample->ids[sample->count++] = groups->ids[groups->start[g] + i];
    }
    for (int64_t run = 0; run <= sample->count; run++)
        sample->start[run] = run;
    return FIRN_OK;
}

/* ---- Opening ---- */

static firn_status set_halves(firn_study *study, double *power, firn_error *err)
{
    const firn_ctf_input *input = study->input;
    firn_device *device = input->device;
    int64_t voxels = (int64_t)input->box_px * input->box_px * input->box_px;
    if (input->mask)
        FIRN_TRY(FIRN_ALLOCATE(study->masked_maps, 2 * voxels, err));
    FIRN_TRY(device->backend->begin_iteration(device, study->shape.size, err));
    for (int h = 0; h < 2; h++) {
        const float *map = input->half_maps[h];
        if (input->mask) {
            firn_mask_multiply(input->mask, voxels, map, study->masked_maps + h * voxels);
            map = study->masked_maps + h * voxels;
        }
        FIRN_TRY(device->backend->create_reference(device, &study->halves[h], err));
        FIRN_TRY(device->backend->set_reference(device, study->halves[h], map, power, err));
        FIRN_TRY(input->check_stop(err));
    }
    return FIRN_OK;
}

static firn_status open_observer(firn_study *study, firn_error *err)
{
    firn_device *device = study->input->device;
    double *power = NULL;
    FIRN_TRY(FIRN_ALLOCATE(power, study->input->box_px / 2 + 1, err));
    firn_status status = set_halves(study, power, err);
    free(power);
    FIRN_TRY(status);
    firn_observer_setup setup = {{study->halves[0], study->halves[1]}, study->input->check_stop};
    return device->backend->open_observer(device, &setup, &study->observer, err);
}

static firn_status allocate_calibration(firn_study *study, firn_error *err)
{
    firn_calibration *calibration = &study->calibration;
    int64_t shells = study->shell_count;
    FIRN_TRY(FIRN_ALLOCATE(calibration->gain, shells * (3 + study->groups.count), err));
    calibration->own_gain = calibration->gain + shells;
    calibration->echo = calibration->own_gain + shells;
    calibration->noise_weight = calibration->echo + shells;
    return FIRN_OK;
}

void firn_study_read_values(firn_study *study)
{
    const firn_ctf_input *input = study->input;
    firn_ctf_values_read(input->particles, study->values);
    for (int64_t id = 0; input->defocus_change_angstrom && id < input->particles->count; id++)
        study->values[id].of[FIRN_CTF_CHANGE] = input->defocus_change_angstrom[id];
}

firn_status firn_study_open(const firn_ctf_request *request, const firn_ctf_input *input,
                            firn_study *study, firn_error *err)
{
    const firn_particles *particles = input->particles;
    int shell_count = firn_study_shell_count(input->box_px, input->fsc);
    int size = firn_study_size(input->box_px, shell_count);
    *study = (firn_study){.request = request,
                          .input = input,
                          .shape = {input->box_px, input->pixel_angstrom, input->padding, size},
                          .shell_count = shell_count};
    FIRN_TRY(FIRN_ALLOCATE(study->values, particles->count, err));
    firn_study_read_values(study);
    FIRN_TRY(sort_into_runs(particles->optics_group, particles->file_order, particles->count,
                            particles->optics_count, &study->groups, err));
    FIRN_TRY(list_micrographs(study, err));
    FIRN_TRY(choose_sample(study, err));
    FIRN_TRY(allocate_calibration(study, err));
    return input->team->rank >= input->first_worker ? open_observer(study, err) : FIRN_OK;
}

void firn_study_close(firn_study *study)
{
    free(study->calibration.gain);
    release_runs(&study->sample);
    release_runs(&study->micrographs);
    release_runs(&study->groups);
    free(study->values);
    if (study->observer)
        study->observer->operations->close(study->observer);
    for (int h = 0; h < 2 && study->halves[h]; h++)
        study->input->device->backend->free_reference(study->input->device, study->halves[h]);
    free(study->masked_maps);
    firn_group_pixels_release(&study->pixels);
    *study = (firn_study){0};
}

firn_status firn_study_focus(firn_study *study, int group, firn_error *err)
{
    if (study->pixels.optics && study->pixels.group == group)
        return FIRN_OK;
    firn_group_pixels_release(&study->pixels);
    FIRN_TRY(firn_group_pixels_list(study->input->particles, group, study->shape,
                                    study->shell_count, study->request->defocus.range_angstrom,
                                    &study->pixels, err));
    firn_observer *observer = study->observer;
    return observer ? observer->operations->focus(observer, &study->pixels.list, err) : FIRN_OK;
}

bool firn_study_uses(const firn_study *study, const firn_ctf_band *band, int shell)
{
    if (shell < 1 || shell >= study->shell_count || study->input->fsc[shell] < FIRN_CTF_LEAST_FSC)
        return false;
    double angstrom = study->shape.box_px * study->shape.pixel_angstrom / shell;
    const double *gap = band->gap_angstrom;
    bool in_gap = gap[0] > 0 && gap[1] > 0 && (angstrom - gap[0]) * (angstrom - gap[1]) <= 0;
    return angstrom <= band->lowest_angstrom && !in_gap;
}
