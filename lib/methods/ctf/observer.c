#include "methods/ctf/observer.h"

#include <string.h>

#include "base/alloc.h"

/* Slopes are differences across twice this, in pixels of the map. */
#define SLOPE_STEP 0.25f

/* ---- Memory ---- */

static void *carve(char **next, int64_t capacity, size_t item_bytes)
{
    void *piece = *next;
    *next += (size_t)capacity * item_bytes;
    return piece;
}

static firn_status allocate_arrays(firn_observer *o, int64_t capacity, firn_error *err)
{
    float **reals[] = {&o->kx,       &o->ky,       &o->qx,       &o->qy,
                       &o->sx,       &o->sy,       &o->even_rad, &o->basis[0],
                       &o->basis[1], &o->basis[2], &o->basis[3], &o->basis[4],
                       &o->sine,     &o->cosine,   &o->work[0],  &o->work[1]};
    int32_t **integers[] = {&o->shell, &o->source, &o->ring};
    firn_complex **pairs[] = {&o->correction, &o->image,     &o->spectrum, &o->slices[0],
                              &o->slices[1],  &o->slices[2], &o->slices[3]};
    size_t real_count = sizeof reals / sizeof *reals, pair_count = sizeof pairs / sizeof *pairs;
    size_t integer_count = sizeof integers / sizeof *integers;
    size_t floats_of_pixel = real_count + integer_count + 2 * pair_count + 2;
    o->memory = firn_allocate_aligned(capacity, floats_of_pixel * sizeof(float), err);
    FIRN_TRY(firn_allocation_status(o->memory));
    o->capacity = capacity;
    char *next = o->memory;
    for (size_t i = 0; i < real_count; i++)
        *reals[i] = carve(&next, capacity, sizeof(float));
    for (size_t i = 0; i < integer_count; i++)
        *integers[i] = carve(&next, capacity, sizeof(int32_t));
    for (size_t i = 0; i < pair_count; i++)
        *pairs[i] = carve(&next, capacity, sizeof(firn_complex));
    o->pixels = carve(&next, capacity, 2 * sizeof(float));
    return FIRN_ALLOCATE(o->ring_phase_rad, FIRN_MOST_RINGS, err);
}

firn_status firn_observer_create(const firn_study *study, firn_observer **out, firn_error *err)
{
    const firn_particles *particles = study->input->particles;
    int64_t box_px = 0;
    for (int g = 0; g < particles->optics_count; g++)
        if (particles->optics[g].geometry.box_px > box_px)
            box_px = particles->optics[g].geometry.box_px;
    FIRN_TRY(FIRN_ALLOCATE(*out, 1, err));
    **out = (firn_observer){.study = study, .group = -1};
    FIRN_TRY(firn_kernels_choose(getenv("FIRN_CPU_KERNELS"), &(*out)->kernels, err));
    return allocate_arrays(*out, (box_px * (box_px / 2 + 1) / FIRN_TILE + 1) * FIRN_TILE, err);
}

void firn_observer_free(firn_observer *observer)
{
    if (!observer)
        return;
    firn_fft_release(&observer->fft);
    free(observer->ring_phase_rad);
    free(observer->memory);
    free(observer);
}

/* ---- Focusing ---- */

/* Leaves out the pixels whose slopes would reach beyond the map's transform. */
static void list_pixels(firn_observer *o, const firn_plane *plane, const firn_optics_tables *tables)
{
    const firn_padded_shape *shape = &o->study->shape;
    float norm = 1 / ((float)plane->box_px * (float)plane->box_px);
    o->count = 0;
    for (int from = 0; from < plane->predicted_count; from++) {
        float radius = hypotf(plane->qx[from], plane->qy[from]) / (float)shape->padding;
        int shell = (int)(radius + 0.5f), source = plane->source[from], i = o->count;
        if (shell < 1 || shell >= o->study->shell_count ||
            radius + 2 * SLOPE_STEP > (float)shape->size / 2)
            continue;
        firn_complex factor =
            tables->correction ? tables->correction[source] : (firn_complex){1, 0};
        o->shell[i] = shell;
        o->source[i] = source;
        o->kx[i] = plane->kx[from];
        o->ky[i] = plane->ky[from];
        o->qx[i] = plane->qx[from];
        o->qy[i] = plane->qy[from];
        o->sx[i] = plane->sx[from];
        o->sy[i] = plane->sy[from];
        o->even_rad[i] = tables->even_aberration_rad ? tables->even_aberration_rad[source] : 0;
        o->correction[i] = (firn_complex){norm * factor.re, norm * factor.im};
        o->count++;
    }
}

static void fill_basis(firn_observer *o)
{
    double defocus = FIRN_PI * firn_wavelength_angstrom(o->optics->voltage_kv);
    double quartic = firn_ctf_quartic(o->optics->voltage_kv, 1);
    for (int i = 0; i < o->count; i++) {
        double x = o->sx[i], y = o->sy[i], s2 = x * x + y * y;
        o->basis[FIRN_CTF_PHASE_DEG][i] = (float)FIRN_RAD_PER_DEG;
        o->basis[FIRN_CTF_DEFOCUS][i] = (float)(defocus * s2);
        o->basis[FIRN_CTF_ASTIG_COS][i] = (float)(defocus * (x * x - y * y));
        o->basis[FIRN_CTF_ASTIG_SIN][i] = (float)(defocus * 2 * x * y);
        o->basis[FIRN_CTF_CS_MM][i] = (float)(quartic * s2 * s2);
    }
}

/* At the end of the search in defocus, the phase varies by a quarter of a radian within a ring. */
static void sort_into_rings(firn_observer *o)
{
    const float *phase = o->basis[FIRN_CTF_DEFOCUS];
    double highest = 0, sums[FIRN_MOST_RINGS] = {0}, counts[FIRN_MOST_RINGS] = {0};
    for (int i = 0; i < o->count; i++)
        highest = fmax(highest, phase[i]);
    o->ring_count = (int)fmin(fmax(64, 4 * highest * o->study->request->defocus.range_angstrom),
                              FIRN_MOST_RINGS);
    for (int i = 0; i < o->count; i++) {
        o->ring[i] = (int32_t)fmin(phase[i] / highest * o->ring_count, o->ring_count - 1);
        sums[o->ring[i]] += phase[i];
        counts[o->ring[i]]++;
    }
    for (int r = 0; r < o->ring_count; r++)
        o->ring_phase_rad[r] =
            (float)(counts[r] > 0 ? sums[r] / counts[r] : highest * (r + 0.5) / o->ring_count);
}

firn_status firn_observer_focus(firn_observer *observer, int group, firn_error *err)
{
    if (observer->group == group)
        return FIRN_OK;
    const firn_particles *particles = observer->study->input->particles;
    observer->optics = &particles->optics[group];
    FIRN_TRY(firn_fft_plan_real(observer->optics->geometry.box_px, 2, &observer->fft, err));
    firn_plane *plane = NULL;
    firn_optics_tables tables;
    FIRN_TRY(
        firn_optics_tables_create(particles->optics, particles->optics_count, group, &tables, err));
    firn_status status =
        firn_padded_plane(observer->study->shape, &observer->optics->geometry, &plane, err);
    if (status == FIRN_OK) {
        list_pixels(observer, plane, &tables);
        fill_basis(observer);
        sort_into_rings(observer);
        observer->group = group;
    }
    firn_plane_free(plane);
    firn_optics_tables_free(&tables);
    return status;
}

/* ---- One particle ---- */

firn_status firn_observer_read(firn_observer *observer, int64_t id, firn_error *err)
{
    const firn_ctf_input *input = observer->study->input;
    FIRN_TRY(input->check_stop(err));
    FIRN_TRY(firn_observer_focus(observer, input->particles->optics_group[id], err));
    FIRN_TRY(firn_images_read(input->images, id, false, observer->pixels, err));
    firn_fft_forward(&observer->fft, observer->pixels, observer->spectrum);

    const firn_geometry *geometry = &observer->optics->geometry;
    const firn_ctf_pose *pose = &input->poses[id];
    int centre = geometry->box_px / 2;
    firn_shift shift = {(float)(centre - pose->origin_x_angstrom / geometry->pixel_angstrom),
                        (float)(centre - pose->origin_y_angstrom / geometry->pixel_angstrom)};
    for (int tile = 0; tile < firn_tile_count(observer->count); tile++) {
        int first = tile * FIRN_TILE;
        firn_complex_tile ramp;
        observer->kernels->phases(observer->kx + first, observer->ky + first, shift,
                                  geometry->box_px, firn_tile_length(observer->count, tile), &ramp);
        for (int i = first; i < observer->count && i < first + FIRN_TILE; i++)
            observer->image[i] =
                firn_complex_product(firn_complex_product(observer->spectrum[observer->source[i]],
                                                          observer->correction[i]),
                                     (firn_complex){ramp.re[i - first], ramp.im[i - first]});
    }
    return FIRN_OK;
}

static const firn_projector *projector_of(const firn_observer *observer, int64_t id, bool own)
{
    int half = observer->study->input->particles->half[id] - 1;
    return observer->study->projectors[own ? half : 1 - half];
}

void firn_observer_slice(const firn_observer *observer, int64_t id, bool own, firn_complex *slice)
{
    firn_matrix orientation = firn_euler_to_matrix(observer->study->input->poses[id].angles);
    firn_projector_sample(projector_of(observer, id, own), &orientation, observer->qx, observer->qy,
                          observer->count, slice);
}

/* At up to a tile of pixels. */
static void sample_slope(const firn_projector *projector, const firn_matrix *orientation,
                         const float *const places[2], int count, int axis, float step,
                         firn_complex *slope)
{
    float moved[FIRN_TILE];
    firn_complex behind[FIRN_TILE];
    for (int side = -1; side <= 1; side += 2) {
        for (int i = 0; i < count; i++)
            moved[i] = places[axis][i] + (float)side * step;
        firn_projector_sample(projector, orientation, axis == 0 ? moved : places[0],
                              axis == 0 ? places[1] : moved, count, side < 0 ? behind : slope);
    }
    float factor = 1 / (2 * step);
    for (int i = 0; i < count; i++)
        slope[i] = (firn_complex){(slope[i].re - behind[i].re) * factor,
                                  (slope[i].im - behind[i].im) * factor};
}

/* Tile by tile, so that the slopes find their voxels in the cache. */
void firn_observer_slopes(const firn_observer *observer, int64_t id, firn_complex *const slices[3])
{
    const firn_projector *projector = projector_of(observer, id, false);
    firn_matrix orientation = firn_euler_to_matrix(observer->study->input->poses[id].angles);
    float step = SLOPE_STEP * (float)observer->study->shape.padding;
    for (int first = 0; first < observer->count; first += FIRN_TILE) {
        int count = observer->count - first < FIRN_TILE ? observer->count - first : FIRN_TILE;
        const float *const places[] = {observer->qx + first, observer->qy + first};
        firn_projector_sample(projector, &orientation, places[0], places[1], count,
                              slices[0] + first);
        for (int axis = 0; axis < 2; axis++)
            sample_slope(projector, &orientation, places, count, axis, step,
                         slices[1 + axis] + first);
    }
}

void firn_observer_ctf(firn_observer *observer, const firn_ctf_values *values, bool with_cosine)
{
    const firn_ctf_mode mode = {.enabled = true};
    int length = (observer->count + FIRN_TILE_STEP - 1) / FIRN_TILE_STEP * FIRN_TILE_STEP;
    firn_ctf ctf = firn_ctf_from_values(observer->optics, values);
    observer->kernels->ctf(&ctf, mode, observer->sx, observer->sy, observer->even_rad, length,
                           observer->sine);
    ctf.phase_rad += (float)(FIRN_PI / 2);
    if (with_cosine)
        observer->kernels->ctf(&ctf, mode, observer->sx, observer->sy, observer->even_rad, length,
                               observer->cosine);
}
