#include "tools/simulate/camera.h"

#include <string.h>

#include "base/alloc.h"
#include "base/random.h"
#include "fourier/fft.h"
#include "optics/dose_math.h"
#include "tools/simulate/junk.h"

/* Ice doubles the power at low resolution; the excess falls off with this B-factor. */
#define ICE_BFACTOR_ANGSTROM2 400

/* Whether a column holds both members of its Friedel pairs. */
static bool is_own_mate(int x, int box_px)
{
    return x == 0 || 2 * x == box_px;
}

static void set_noise_levels(firn_camera *camera)
{
    int box = camera->box_px;
    double side = box * camera->simulation->pixel_angstrom, total = 0;
    bool ice = camera->simulation->noise == FIRN_NOISE_ICE;
    for (int i = 0; i < box * camera->width; i++) {
        int kx = i % camera->width, ky = firn_frequency(i / camera->width, box);
        double s2 = (kx * kx + ky * ky) / (side * side);
        camera->noise_levels[i] = (float)(ice ? 1 + exp(-ICE_BFACTOR_ANGSTROM2 * s2 / 4) : 1);
        camera->damage_rates[i] = firn_damage_rate(0, (float)s2);
        total += camera->noise_levels[i] * (is_own_mate(kx, box) ? 1.0 : 2.0);
    }
    for (int i = 0; i < box * camera->width; i++)
        camera->noise_levels[i] = (float)sqrt(camera->noise_levels[i] / total / 2);
}

firn_status firn_camera_allocate_work(const firn_camera *camera, firn_complex **work,
                                      firn_error *err)
{
    /* The image's transform, the belt's or the junk's, pixels, and a row each for a shift's phases
     * and two slices. */
    return FIRN_ALLOCATE_ALIGNED(*work, (int64_t)(3 * camera->plane_size) + 3 * camera->width, err);
}

firn_status firn_camera_start(const firn_simulation *simulation, const firn_belt *belt,
                              firn_camera *camera, firn_error *err)
{
    *camera =
        (firn_camera){simulation, belt, simulation->box_px, .width = simulation->box_px / 2 + 1};
    FIRN_TRY(FIRN_ALLOCATE(camera->noise_levels, camera->box_px * camera->width, err));
    FIRN_TRY(FIRN_ALLOCATE(camera->damage_rates, camera->box_px * camera->width, err));
    set_noise_levels(camera);
    camera->plane_size = ((size_t)camera->box_px * camera->width + 7) / 8 * 8;
    return firn_fft_plan_real(camera->box_px, 2, &camera->fft, err);
}

void firn_camera_release(firn_camera *camera)
{
    firn_fft_release(&camera->fft);
    free(camera->noise_levels);
    free(camera->damage_rates);
}

static void draw_noise(const firn_camera *camera, int64_t id, int frame_number, firn_complex *plane)
{
    int box = camera->box_px, width = camera->width;
    firn_draw_key key = {(uint32_t)camera->simulation->seed, FIRN_DRAW_SIMULATED_NOISE,
                         (uint32_t)frame_number, id};
    for (int i = 0; i < box * width; i++) {
        firn_complex pair = firn_random_normal_pair(key, (uint32_t)i);
        plane[i] =
            (firn_complex){camera->noise_levels[i] * pair.re, camera->noise_levels[i] * pair.im};
    }
    for (int x = 0; x < width; x++) {
        for (int y = 0; is_own_mate(x, box) && y < width; y++) {
            firn_complex own = plane[y * width + x];
            plane[(box - y) % box * width + x] = is_own_mate(y, box)
                                                     ? (firn_complex){(float)M_SQRT2 * own.re, 0}
                                                     : (firn_complex){own.re, -own.im};
        }
    }
}

/* The phase for each unit of k that puts the particle at minus its origin from pixel box / 2. */
static double shift_rate(const firn_camera *camera, double origin_angstrom)
{
    int centre = camera->box_px / 2;
    return 2 * FIRN_PI * (origin_angstrom / camera->simulation->pixel_angstrom - centre) /
           camera->box_px;
}

/* Where a row of the image's transform lies in the map's. */
static firn_line line_of_row(const firn_matrix *a, const firn_geometry *geometry, int ky)
{
    const double(*m)[2] = geometry->magnification;
    firn_line line;
    for (int i = 0; i < 3; i++) {
        line.step[i] = (float)(a->m[0][i] * m[0][0] + a->m[1][i] * m[1][0]);
        line.start[i] = (float)(ky * (a->m[0][i] * m[0][1] + a->m[1][i] * m[1][1]));
    }
    return line;
}

static void transform_belt(const firn_camera *camera, int64_t id, const firn_matrix *a,
                           const firn_geometry *geometry, firn_complex *plane)
{
    const double(*m)[2] = geometry->magnification;
    firn_matrix view = {0};
    for (int i = 0; i < 6; i++)
        view.m[i / 3][i % 3] = m[0][i / 3] * a->m[0][i % 3] + m[1][i / 3] * a->m[1][i % 3];
    float *pixels = (float *)(plane + camera->plane_size);
    memset(pixels, 0, camera->plane_size * sizeof *plane);
    firn_belt_project(camera->belt, id, &view, camera->box_px, pixels);
    firn_fft_forward(&camera->fft, pixels, plane);
}

/* Fills the first of two rows with `count` values of a class's slice. */
static void sample_class(const firn_simulated_class *class, const firn_matrix *a,
                         const firn_truth *truth, const firn_geometry *geometry, int ky, int count,
                         firn_complex *slice)
{
    firn_spectrum_sample(class->resting, line_of_row(a, geometry, ky), count, slice);
    if (!class->turning)
        return;
    firn_matrix turn =
        firn_axis_rotation((firn_vector){0, 0, 1}, truth->motion_deg * FIRN_RAD_PER_DEG);
    firn_matrix turned = firn_matrix_product(a, &turn);
    firn_spectrum_sample(class->turning, line_of_row(&turned, geometry, ky), count, slice + count);
    for (int kx = 0; kx < count; kx++) {
        slice[kx].re += slice[count + kx].re;
        slice[kx].im += slice[count + kx].im;
    }
}

static float dose_weight(const firn_camera *camera, const firn_truth *truth, int coefficient)
{
    float dose = (float)truth->dose_per_angstrom2;
    return dose > 0 ? expf(-dose * camera->damage_rates[coefficient]) : 1;
}

/* Adds the view of a class to the plane or, without one, the transform that follows the plane. */
static void add_view(const firn_camera *camera, int64_t id, const firn_truth *truth,
                     const firn_simulated_class *class, float gain, firn_complex *plane)
{
    const firn_simulation *simulation = camera->simulation;
    int box = camera->box_px, width = camera->width;
    firn_optics_group optics = firn_truth_optics(simulation, truth->optics_group);
    firn_ctf ctf = firn_ctf_make(&optics, &truth->defocus);
    firn_ctf_mode mode = {.enabled = !simulation->no_ctf};
    firn_matrix a = firn_euler_to_matrix(truth->angles);
    double(*magnification)[2] = optics.geometry.magnification;
    double per_side = 1 / (box * simulation->pixel_angstrom), radius = (box - 1) / 2.0;

    firn_complex *column_phases = plane + 3 * camera->plane_size, *slice = column_phases + width;
    firn_complex *belt = plane + camera->plane_size;
    bool has_belt = class && camera->belt;
    if (has_belt)
        transform_belt(camera, id, &a, &optics.geometry, belt);
    for (int x = 0; x < width; x++)
        column_phases[x] = firn_phasor(x * shift_rate(camera, truth->origin_x_angstrom));
    for (int y = 0; y < box; y++) {
        int ky = firn_frequency(y, box);
        firn_complex row_phase = firn_phasor(ky * shift_rate(camera, truth->origin_y_angstrom));
        int count = abs(ky) > radius ? 0 : 1 + (int)sqrt(radius * radius - ky * ky);
        if (class)
            sample_class(class, &a, truth, &optics.geometry, ky, count, slice);
        else
            memcpy(slice, belt + y * width, (size_t)count * sizeof *slice);
        for (int kx = 0; kx < count; kx++) {
            double sx = per_side * (magnification[0][0] * kx + magnification[0][1] * ky);
            double sy = per_side * (magnification[1][0] * kx + magnification[1][1] * ky);
            if (has_belt) {
                float form = (float)firn_belt_form_factor(sx * sx + sy * sy);
                slice[kx].re += form * belt[y * width + kx].re;
                slice[kx].im += form * belt[y * width + kx].im;
            }
            firn_complex value =
                firn_complex_product(slice[kx], firn_complex_product(row_phase, column_phases[kx]));
            if (simulation->beam_tilt_mrad > 0 || optics.odd.count > 0)
                value =
                    firn_complex_product(value, firn_phasor(firn_odd_phase_rad(&optics, sx, sy)));
            float even = optics.even.count > 0 ? (float)firn_even_phase_rad(&optics, sx, sy) : 0;
            float factor = gain * firn_ctf_value(&ctf, mode, (float)sx, (float)sy, even) *
                           dose_weight(camera, truth, y * width + kx);
            plane[y * width + kx].re += factor * value.re;
            plane[y * width + kx].im += factor * value.im;
        }
    }
}

/* Adds junk to a plane, with the variance that it draws. */
static void add_junk(const firn_camera *camera, int64_t id, const firn_truth *truth,
                     firn_complex *plane)
{
    int box = camera->box_px, width = camera->width;
    firn_complex *mass = plane + camera->plane_size;
    float *pixels = (float *)(mass + camera->plane_size);
    double wanted = camera->simulation->snr * firn_junk_draw(camera->simulation, id, pixels);
    firn_fft_forward(&camera->fft, pixels, mass);
    mass[0] = (firn_complex){0, 0};

    firn_optics_group optics = firn_truth_optics(camera->simulation, truth->optics_group);
    firn_ctf ctf = firn_ctf_make(&optics, &truth->defocus);
    firn_ctf_mode mode = {.enabled = !camera->simulation->no_ctf};
    float per_side = (float)(1 / (box * camera->simulation->pixel_angstrom));
    double variance = 0;
    for (int i = 0; i < box * width; i++) {
        int kx = i % width, ky = firn_frequency(i / width, box);
        double transfer = firn_ctf_value(&ctf, mode, per_side * (float)kx, per_side * (float)ky, 0);
        variance += (is_own_mate(kx, box) ? 1 : 2) * transfer * transfer *
                    (mass[i].re * mass[i].re + mass[i].im * mass[i].im);
    }
    if (variance > 0)
        add_view(camera, id, truth, NULL, (float)sqrt(wanted / variance), plane);
}

static void premultiply(const firn_camera *camera, const firn_truth *truth, firn_complex *plane)
{
    int box = camera->box_px, width = camera->width;
    firn_optics_group optics = firn_truth_optics(camera->simulation, truth->optics_group);
    firn_ctf ctf = firn_ctf_make(&optics, &truth->defocus);
    float per_side = (float)(1 / (box * camera->simulation->pixel_angstrom));
    for (int y = 0, i = 0; y < box; y++) {
        float sy = per_side * (float)firn_frequency(y, box);
        for (int x = 0; x < width; x++, i++) {
            float transfer =
                firn_ctf_value(&ctf, (firn_ctf_mode){.enabled = true}, per_side * (float)x, sy, 0);
            plane[i] = firn_complex_scaled(plane[i], transfer * dose_weight(camera, truth, i));
        }
    }
}

void firn_camera_expose_view(const firn_camera *camera, int64_t id, const firn_truth *view,
                             const firn_exposure *exposure, firn_complex *work, float *image)
{
    size_t box = (size_t)camera->box_px, width = (size_t)camera->width;
    if (exposure->with_noise)
        draw_noise(camera, id, view ? view->frame_number : 0, work);
    else
        memset(work, 0, box * width * sizeof *work);
    if (view && exposure->class)
        add_view(camera, id, view, exposure->class, exposure->gain / (float)(box * box), work);
    else if (view && view->is_junk)
        add_junk(camera, id, view, work);
    if (view && exposure->premultiply)
        premultiply(camera, view, work);
    float *pixels = (float *)(work + 2 * camera->plane_size);
    firn_fft_inverse(&camera->fft, work, pixels);
    memcpy(image, pixels, box * box * sizeof *image);
}

void firn_camera_expose(const firn_camera *camera, int64_t id, const firn_simulated_class *class,
                        float gain, bool with_noise, firn_complex *work, float *image)
{
    firn_truth truth = id >= 0 ? firn_truth_draw(camera->simulation, id) : (firn_truth){0};
    firn_camera_expose_view(camera, id, id >= 0 ? &truth : NULL,
                            &(firn_exposure){class, gain, .with_noise = with_noise}, work, image);
}

/* Negates an image into the micrograph, as far as it fits. */
static void paste(const float *image, int box_px, int left, int top, int side, float *values)
{
    for (int y = 0; y < box_px && top + y < side; y++)
        for (int x = 0; x < box_px && left + x < side; x++)
            values[(int64_t)(top + y) * side + left + x] = -image[y * box_px + x];
}

void firn_camera_fill_with_noise(const firn_camera *camera, int64_t number, int side,
                                 firn_complex *work, float *tile, float *values)
{
    int box = camera->box_px, across = (side - 1) / box + 1;
    for (int t = 0; t < across * across; t++) {
        int64_t id = -1 - (number * across * across + t); /* that of no particle */
        firn_camera_expose(camera, id, NULL, 0, camera->simulation->noise != FIRN_NOISE_NONE, work,
                           tile);
        paste(tile, box, t % across * box, t / across * box, side, values);
    }
}

void firn_micrograph_compose(const firn_camera *camera, int64_t micrograph, const float *images,
                             int count, firn_complex *work, float *tile, float *values)
{
    const firn_simulation *simulation = camera->simulation;
    int box = simulation->box_px, side = firn_truth_micrograph_px(simulation);
    firn_camera_fill_with_noise(camera, micrograph, side, work, tile, values);
    for (int64_t i = 0; i < count; i++) {
        firn_truth truth = firn_truth_draw(simulation, micrograph * simulation->per_micrograph + i);
        paste(images + i * box * box, box, truth.x_px - box / 2, truth.y_px - box / 2, side,
              values);
    }
}
