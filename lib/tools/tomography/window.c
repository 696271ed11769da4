#include "tools/tomography/window.h"

#include <omp.h>
#include <string.h>

#include "optics/dose_math.h"
#include "parallel/hosts.h"

#define CIRCLE_EDGE_PX 5

firn_status firn_circle_make(int side_px, int diameter_px, firn_pool *pool, firn_circle *circle,
                             firn_error *err)
{
    int64_t count = (int64_t)side_px * side_px, outside_count = 0;
    float radius = (float)diameter_px / 2;
    circle->side_px = side_px;
    FIRN_TRY(FIRN_TAKE(pool, circle->gains, count, err));
    FIRN_TRY(FIRN_TAKE(pool, circle->outside, count, err));
    for (int64_t i = 0; i < count; i++) {
        int64_t x = i % side_px - side_px / 2, y = i / side_px - side_px / 2;
        float r = sqrtf((float)(x * x + y * y));
        circle->gains[i] = firn_soft_step(r, radius - CIRCLE_EDGE_PX, CIRCLE_EDGE_PX);
        circle->outside[i] = r > radius;
        outside_count += r > radius;
    }
    for (int64_t i = 0; i < count && outside_count > 0; i++)
        circle->outside[i] /= (float)outside_count;
    return FIRN_OK;
}

void firn_circle_apply(const firn_circle *circle, float *image)
{
    int64_t count = (int64_t)circle->side_px * circle->side_px;
    double mean = 0;
#pragma omp simd reduction(+ : mean)
    for (int64_t i = 0; i < count; i++)
        mean += circle->outside[i] * image[i];
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        image[i] = (image[i] - (float)mean) * circle->gains[i];
}

firn_status firn_window_cutter_start(const firn_tomo_project *project, bool fades,
                                     firn_window_cutter *cutter, firn_error *err)
{
    int box = project->settings->box_px, side = (int)lround(project->settings->binning * box);
    cutter->project = project;
    cutter->box_px = box;
    cutter->width = box / 2 + 1;
    cutter->side_px = side;
    FIRN_TRY(firn_fft_plan_real(side, 2, &cutter->unbinned_fft, err));
    FIRN_TRY(firn_fft_plan_real(box, 2, &cutter->binned_fft, err));
    if (fades)
        FIRN_TRY(firn_circle_make(side, side, &cutter->pool, &cutter->circle, err));
    FIRN_TRY(FIRN_TAKE(&cutter->pool, cutter->windows, omp_get_max_threads(), err));
    for (firn_window *own = cutter->windows; own < cutter->windows + omp_get_max_threads(); own++) {
        FIRN_TRY(FIRN_TAKE(&cutter->pool, own->transform, box * cutter->width, err));
        FIRN_TRY(FIRN_TAKE(&cutter->pool, own->transfer, box * cutter->width, err));
        FIRN_TRY(FIRN_TAKE(&cutter->pool, own->pixels, side * side, err));
        FIRN_TRY(FIRN_TAKE(&cutter->pool, own->unbinned, side * (side / 2 + 1), err));
        FIRN_TRY(FIRN_TAKE(&cutter->pool, own->phases, cutter->width, err));
    }
    return FIRN_OK;
}

void firn_window_cutter_release(firn_window_cutter *cutter)
{
    firn_fft_release(&cutter->unbinned_fft);
    firn_fft_release(&cutter->binned_fft);
    firn_tilt_images_release(&cutter->images);
    firn_buffer_release(&cutter->dose_weights);
    firn_pool_release(&cutter->pool);
}

static float frequency_step(const firn_window_cutter *cutter)
{
    const firn_tomo_project *project = cutter->project;
    return (float)(1 / (cutter->box_px * project->settings->binning *
                        project->tomograms->series[cutter->series].pixel_angstrom));
}

firn_status firn_window_cutter_load(firn_window_cutter *cutter, int series, const bool *wanted,
                                    firn_error *err)
{
    const firn_tomo_project *project = cutter->project;
    const firn_tilt_series *its = &project->tomograms->series[series];
    int count = cutter->box_px * cutter->width;
    cutter->series = series;
    FIRN_TRY(firn_buffer_reserve(&cutter->dose_weights, (int64_t)its->frame_count * count,
                                 sizeof(float), err));
    float *weights = cutter->dose_weights.memory, step = frequency_step(cutter);
#pragma omp parallel for
    for (int i = 0; i < count; i++) {
        int x = i % cutter->width, y = firn_window_frequency(i / cutter->width, cutter->box_px);
        float rate =
            firn_damage_rate((float)its->bfactor_per_dose, step * step * (float)(x * x + y * y));
        for (int f = 0; f < its->frame_count; f++)
            weights[(size_t)f * count + i] = expf(-(float)its->frames[f].dose_per_angstrom2 * rate);
    }
    return firn_tilt_images_read(project->tomograms, series, project->image_px[series], wanted,
                                 firn_hosts_ranks_here(project->settings->common.team),
                                 &cutter->images, err);
}

/* Beyond the image, its edge pixels repeat. */
static void copy_window(const firn_tilt_images *images, int frame, const int corner[2], int side,
                        float *pixels)
{
    int nx = images->size_px[0], ny = images->size_px[1];
    int first = (int)firn_least(firn_most(-corner[0], 0), side);
    int end = (int)firn_most(firn_least(nx - corner[0], side), first);
    for (int y = 0; y < side; y++, pixels += side) {
        const float *line =
            images->frames[frame] + firn_least(firn_most(corner[1] + y, 0), ny - 1) * nx;
        for (int x = 0; x < first; x++)
            pixels[x] = line[0];
        memcpy(pixels + first, line + corner[0] + first, (size_t)(end - first) * sizeof *pixels);
        for (int x = end; x < side; x++)
            pixels[x] = line[nx - 1];
    }
}

/* Crops the transform, and moves its phase origin to a point of the unbinned window. */
static void bin_and_centre(const firn_window_cutter *cutter, const double centre_px[2],
                           firn_window *own)
{
    int box = cutter->box_px, width = cutter->width, side = cutter->side_px;
    double per_px = 2 * FIRN_PI / side;
    float scale = (float)((double)box * box / ((double)side * side));
    for (int x = 0; x < width; x++)
        own->phases[x] = firn_complex_scaled(firn_phasor(per_px * x * centre_px[0]), scale);
    for (int y = 0; y < box; y++) {
        int ky = firn_window_frequency(y, box);
        firn_complex phase = firn_phasor(per_px * ky * centre_px[1]);
        const firn_complex *from = own->unbinned + (ky + side) % side * (side / 2 + 1);
        for (int x = 0; x < width; x++)
            own->transform[y * width + x] =
                firn_complex_product(from[x], firn_complex_product(phase, own->phases[x]));
    }
}

static void evaluate_transfer(const firn_window_cutter *cutter, int64_t row, int frame,
                              float *transfer)
{
    const firn_tomo_project *project = cutter->project;
    const firn_optics_group *group = &project->optics->optics[project->optics_rows[row]];
    const float *even = project->tables[project->optics_rows[row]].even_aberration_rad;
    const float *weights = firn_frame_dose_weights(cutter, frame);
    firn_defocus defocus = firn_frame_defocus(&project->tomograms->series[cutter->series], frame,
                                              project->centres[row]);
    firn_ctf ctf = firn_ctf_make(group, &defocus);
    float m[2][2];
    for (int i = 0; i < 4; i++)
        m[i / 2][i % 2] =
            frequency_step(cutter) * (float)group->geometry.magnification[i / 2][i % 2];
    for (int y = 0, i = 0; y < cutter->box_px; y++) {
        float ky = (float)firn_window_frequency(y, cutter->box_px);
        for (int x = 0; x < cutter->width; x++, i++)
            transfer[i] = project->settings->no_ctf
                              ? 1
                              : weights[i] * firn_ctf_value(&ctf, (firn_ctf_mode){.enabled = true},
                                                            m[0][0] * (float)x + m[0][1] * ky,
                                                            m[1][0] * (float)x + m[1][1] * ky,
                                                            even ? even[i] : 0);
    }
}

firn_window *firn_window_cut(const firn_window_cutter *cutter, int64_t row, int frame, int thread)
{
    const firn_tomo_project *project = cutter->project;
    firn_window *own = &cutter->windows[thread];
    double place[2];
    int corner[2];
    (void)firn_tomo_project_find(project, row, frame, 0, place);
    for (int axis = 0; axis < 2; axis++) {
        corner[axis] = (int)lround(place[axis]) - cutter->side_px / 2;
        place[axis] -= corner[axis];
    }
    copy_window(&cutter->images, frame, corner, cutter->side_px, own->pixels);
    if (cutter->circle.gains)
        firn_circle_apply(&cutter->circle, own->pixels);
    firn_fft_forward(&cutter->unbinned_fft, own->pixels, own->unbinned);
    bin_and_centre(cutter, place, own);
    const firn_complex *correction = project->tables[project->optics_rows[row]].correction;
    for (int i = 0; correction && i < cutter->box_px * cutter->width; i++)
        own->transform[i] = firn_complex_product(own->transform[i], correction[i]);
    evaluate_transfer(cutter, row, frame, own->transfer);
    return own;
}
