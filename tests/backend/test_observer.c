/* The sums of backend/observer.h against plain loops in double precision. */
#include "backend/observer.h"
#include "methods/ctf/pixels.h"
#include "tests/backend/plain_volumes.h"

enum { BOX = 16, PADDING = 2, SIZE = 14, PARTICLE_COUNT = 21, TRIAL_COUNT = 3 };

typedef struct {
    const char *name;
    int image_box_px;
    double range_angstrom; /* a wide one takes many rings */
    bool two_devices;
} variant;

typedef struct {
    firn_optics_group optics;
    firn_group_pixels pixels;
    float *images[PARTICLE_COUNT];
    firn_observed_particle particles[PARTICLE_COUNT];
    cube spectra[PARTICLE_COUNT], halves[2];
    firn_observer *observer;
} fixture;

static firn_status read_image(void *context, int64_t id, bool kept, float *image, firn_error *err)
{
    (void)kept, (void)err;
    const fixture *f = context;
    size_t box = (size_t)f->optics.geometry.box_px;
    memcpy(image, f->images[id], box * box * sizeof *image);
    return FIRN_OK;
}

static firn_ctf draw_ctf(firn_test_draws *draws, const firn_optics_group *optics)
{
    firn_defocus defocus = {.defocus_u_angstrom = draw_between(draws, 5000, 9000),
                            .defocus_v_angstrom = draw_between(draws, 5000, 9000),
                            .defocus_angle_deg = draw_between(draws, 0, 180),
                            .bfactor_angstrom2 = firn_test_fraction(draws) < 0.5 ? 0 : 30,
                            .scale = draw_between(draws, 0.8, 1.2)};
    return firn_ctf_make(optics, &defocus);
}

static void draw_particles(fixture *f, firn_test_draws *draws)
{
    int box = f->optics.geometry.box_px, centre = box / 2;
    for (int p = 0; p < PARTICLE_COUNT; p++) {
        int id = PARTICLE_COUNT - 1 - p;
        f->images[id] = draw_floats(draws, box * box);
        f->spectra[p] = cube_transform(cube_from_floats(image_extent(box), f->images[id]),
                                       (extent){{0, -centre, 0}, {centre, centre, 0}}, box, -1);
        firn_matrix orientation = firn_euler_to_matrix((firn_euler){
            draw_between(draws, 0, 360), draw_between(draws, 0, 180), draw_between(draws, 0, 360)});
        f->particles[p] = (firn_observed_particle){
            .id = id,
            .half = p % 3 == 0,
            .axes = firn_slice_axes_of(&orientation),
            .centre = {(float)draw_between(draws, 5, 11), (float)draw_between(draws, 5, 11)},
            .ctf = draw_ctf(draws, &f->optics)};
    }
}

static void release_pixels(void *pixels)
{
    firn_group_pixels_release(pixels);
}

static fixture *open_fixture(const variant *v, firn_test_draws *draws)
{
    firn_error err;
    fixture *f = SCRATCH(fixture, 1);
    f->optics = (firn_optics_group){
        .geometry = {v->image_box_px, 3.0 * BOX / v->image_box_px, {{1.01, 0.02}, {-0.01, 0.98}}},
        .voltage_kv = 300,
        .spherical_aberration_mm = 2.7,
        .amplitude_contrast = 0.1,
        .beam_tilt_x_mrad = 3,
        .even = {4, {0.2, 10, -20, 5}}};
    firn_particles set = {.optics = &f->optics, .optics_count = 1};
    release_at_end(&f->pixels, release_pixels);
    assert_ok(firn_group_pixels_list(&set, 0, (firn_padded_shape){BOX, 3, PADDING, SIZE}, SIZE / 2,
                                     v->range_angstrom, &f->pixels, &err),
              &err);
    draw_particles(f, draws);

    firn_job_shape job = {.box_px = BOX,
                          .padding = PADDING,
                          .class_count = 1,
                          .reference_count = 2,
                          .largest_size = SIZE,
                          .particle_count = PARTICLE_COUNT,
                          .images = {.context = f, .read = read_image}};
    firn_device *device = v->two_devices ? open_two_devices(&job) : open_device(&job);
    firn_observer_setup setup = {.check_stop = never_stop};
    double power[BOX / 2 + 1];
    ON_DEVICE(device, begin_iteration, SIZE);
    for (int h = 0; h < 2; h++) {
        const float *map = draw_floats(draws, BOX * BOX * BOX);
        setup.halves[h] = references_on(device)[h];
        f->halves[h] = plain_reference(firn_job_grid(&job, SIZE), map);
        ON_DEVICE(device, set_reference, setup.halves[h], map, power);
    }
    ON_DEVICE(device, open_observer, &setup, &f->observer);
    assert_ok(f->observer->operations->focus(f->observer, &f->pixels.list, &err), &err);
    return f;
}

/* ---- Plain values ---- */

static double complex plain_image(const fixture *f, int p, int i)
{
    const firn_observed_pixels *list = &f->pixels.list;
    firn_shift centre = f->particles[p].centre;
    int middle = list->box_px / 2; /* the plain transform has its origin there */
    double travel =
        list->kx[i] * (middle - (double)centre.x) + list->ky[i] * (middle - (double)centre.y);
    return *cube_at(f->spectra[p], (int)list->kx[i], (int)list->ky[i], 0) *
           (list->correction[i].re + I * list->correction[i].im) *
           cexp(-2 * I * FIRN_PI * travel / list->box_px);
}

static double complex plain_slice(const fixture *f, int p, bool own, double qx, double qy)
{
    const float *x = f->particles[p].axes.x, *y = f->particles[p].axes.y;
    return cube_read(
        f->halves[own ? f->particles[p].half : 1 - f->particles[p].half],
        (firn_vector){qx * x[0] + qy * y[0], qx * x[1] + qy * y[1], qx * x[2] + qy * y[2]});
}

/* D + i C */
static double complex plain_ctf(const fixture *f, const firn_ctf *ctf, int i)
{
    double x = f->pixels.list.sx[i], y = f->pixels.list.sy[i], s2 = x * x + y * y;
    double chi = ctf->xx * x * x + ctf->xy * x * y + ctf->yy * y * y + ctf->quartic * s2 * s2 +
                 ctf->phase_rad - f->pixels.list.even_rad[i];
    return ctf->scale * cexp(I * chi - ctf->bfactor_angstrom2 * s2 / 4);
}

static double inner(double complex a, double complex b)
{
    return creal(a * conj(b));
}

static void add_plain_pixel(const fixture *f, int p, int i, double own_gain, double *sums)
{
    double qx = f->pixels.list.qx[i], qy = f->pixels.list.qy[i], step = FIRN_SLOPE_STEP * PADDING;
    double complex x = plain_image(f, p, i), ctf = plain_ctf(f, &f->particles[p].ctf, i);
    double complex y = plain_slice(f, p, false, qx, qy), z = plain_slice(f, p, true, qx, qy);
    double complex gx =
        (plain_slice(f, p, false, qx + step, qy) - plain_slice(f, p, false, qx - step, qy)) / 2 /
        step;
    double complex gy =
        (plain_slice(f, p, false, qx, qy + step) - plain_slice(f, p, false, qx, qy - step)) / 2 /
        step;
    double c = cimag(ctf), d = creal(ctf);
    const double terms[FIRN_PIXEL_SUM_COUNT] = {
        [FIRN_SUM_IMAGE_POWER] = inner(x, x),
        [FIRN_SUM_CTF_POWER] = c * c,
        [FIRN_SUM_OWN_CROSS] = inner(x, c * z),
        [FIRN_SUM_MUTUAL] = inner(c * z, c * y),
        [FIRN_SUM_CROSS] = inner(x, c * y),
        [FIRN_SUM_POWER] = inner(c * y, c * y),
        [FIRN_SUM_CROSS_IM] = cimag(x * conj(c * y)),
        [FIRN_SUM_TURNED_CROSS] = inner(x, d * y),
        [FIRN_SUM_TURNED_POWER] = inner(d * y, d * y),
        [FIRN_SUM_MIXED_POWER] = inner(c * y, d * y),
        [FIRN_SUM_PULL] = inner(x - own_gain * c * z, c * gx),
        [FIRN_SUM_PULL + 1] = inner(x - own_gain * c * z, c * gy),
        [FIRN_SUM_STIFFNESS] = inner(c * gx, c * gx),
        [FIRN_SUM_STIFFNESS + 1] = inner(c * gx, c * gy),
        [FIRN_SUM_STIFFNESS + 2] = inner(c * gy, c * gy)};
    for (int k = 0; k < FIRN_PIXEL_SUM_COUNT; k++)
        sums[k] += terms[k];
}

/* rings is [sum][ring], and sizes gets the sums of the moduli of the terms of phases. */
static void plain_trial(const fixture *f, const firn_product_weights *weights, int p,
                        const firn_ctf *trial, double *rings, double *phases, double *sizes)
{
    const firn_observed_pixels *list = &f->pixels.list;
    for (int i = 0; i < list->count; i++) {
        double complex z = plain_slice(f, p, true, list->qx[i], list->qy[i]);
        double echo = weights->echo[i] * cimag(plain_ctf(f, &f->particles[p].ctf, i));
        double a = weights->cross[i] * (inner(plain_image(f, p, i), z) - echo);
        double b = weights->power[i] * inner(z, z);
        double c = cimag(plain_ctf(f, trial, i)), d = creal(plain_ctf(f, trial, i));
        const double by_ring[] = {a * c, a * d, b * c * c, b * d * d, b * c * d};
        for (int k = 0; k < FIRN_RING_SUM_COUNT; k++)
            rings[k * list->ring_pitch + list->cell[i] % list->ring_pitch] += by_ring[k];

        double x = list->sx[i], y = list->sy[i], s2 = x * x + y * y;
        const double t[] = {1, s2, x * x - y * y, 2 * x * y, s2 * s2};
        double terms[FIRN_PHASE_SUM_COUNT] = {b * c * c / 2 - a * c, (a - b * c) * c * s2 * s2};
        for (int u = 0, next = FIRN_PHASE_MATRIX; u < FIRN_PHASE_TERM_COUNT; u++) {
            terms[FIRN_PHASE_PULL + u] = (a - b * c) * d * t[u];
            for (int v = 0; v <= u; v++)
                terms[next++] = b * d * d * t[u] * t[v];
        }
        for (int k = 0; k < FIRN_PHASE_SUM_COUNT; k++) {
            phases[k] += terms[k];
            sizes[k] += fabs(terms[k]);
        }
    }
}

/* ---- Tests ---- */

/* Phases of some ten radians are rounded to single precision. */
#define TOLERANCE 2e-5

static void check_against_largest(const char *what, const double *actual, const double *expected,
                                  int count)
{
    double largest = 0;
    for (int i = 0; i < count; i++)
        largest = fmax(largest, fabs(expected[i]));
    check_values(what, actual, expected, count, 0, TOLERANCE * largest);
}

static void pixel_sums_match_plain_loops(void **state)
{
    firn_error err;
    firn_test_draws draws = {.seed = 1};
    const fixture *f = open_fixture(*state, &draws);
    int count = f->pixels.list.count;
    const float *own_gain = draw_floats(&draws, f->pixels.list.length);
    firn_pixel_sums *plain = SCRATCH(firn_pixel_sums, count);
    double *actual = SCRATCH(double, count), *expected = SCRATCH(double, count);
    for (int p = 0; p < PARTICLE_COUNT; p++)
        for (int i = 0; i < count; i++)
            add_plain_pixel(f, p, i, own_gain[i], plain[i].of);

    for (int purpose = FIRN_FOR_CALIBRATION; purpose <= FIRN_FOR_MAGNIFICATION; purpose++) {
        firn_pixel_sums *sums = SCRATCH(firn_pixel_sums, count);
        const int bounds[] = {0, 2, PARTICLE_COUNT};
        for (int part = 0; part < 2; part++)
            assert_ok(f->observer->operations->sum_pixels(f->observer, f->particles + bounds[part],
                                                          bounds[part + 1] - bounds[part], purpose,
                                                          own_gain, sums, &err),
                      &err);
        for (int k = 0; k < FIRN_PIXEL_SUM_COUNT; k++) {
            bool taken = k >= firn_first_pixel_sum(purpose) && k < firn_end_of_pixel_sums(purpose);
            for (int i = 0; i < count; i++) {
                actual[i] = sums[i].of[k];
                expected[i] = taken ? plain[i].of[k] : 0;
            }
            check_against_largest("a sum by pixel", actual, expected, count);
        }
    }
    f->observer->operations->close(f->observer);
}

/* The second hold has other particles in the same places. */
static void trials_match_plain_loops(void **state)
{
    firn_error err;
    firn_test_draws draws = {.seed = 2};
    const fixture *f = open_fixture(*state, &draws);
    firn_observer *observer = f->observer;
    int pixels = f->pixels.list.length, length = FIRN_RING_SUM_COUNT * f->pixels.list.ring_pitch;
    int held = (int)fmin(observer->capacity, PARTICLE_COUNT - 1);
    int count = (int)fmin(held, TRIAL_COUNT);
    firn_product_weights weights = {draw_floats(&draws, pixels), draw_floats(&draws, pixels),
                                    draw_floats(&draws, pixels)};
    for (int first = 0; first < 2; first++) {
        firn_ctf_trial trials[TRIAL_COUNT];
        firn_phase_sums phases[TRIAL_COUNT];
        float *rings = SCRATCH(float, count *length);
        for (int t = 0; t < count; t++)
            trials[t] = (firn_ctf_trial){held - 1 - t * held / count, draw_ctf(&draws, &f->optics)};
        const firn_observer_operations *operations = observer->operations;
        assert_ok(operations->hold(observer, f->particles + first, held, &weights, &err), &err);
        assert_ok(operations->sum_rings(observer, trials, count, rings, &err), &err);
        assert_ok(operations->sum_phases(observer, trials, count, phases, &err), &err);
        for (int t = 0; t < count; t++) {
            double *actual = SCRATCH(double, length), *expected = SCRATCH(double, length);
            double plain[FIRN_PHASE_SUM_COUNT] = {0}, sizes[FIRN_PHASE_SUM_COUNT] = {0};
            plain_trial(f, &weights, first + trials[t].particle, &trials[t].ctf, expected, plain,
                        sizes);
            for (int r = 0; r < length; r++)
                actual[r] = rings[t * length + r];
            check_against_largest("a sum by ring", actual, expected, length);
            for (int k = 0; k < FIRN_PHASE_SUM_COUNT; k++)
                check_close(phases[t].of[k], plain[k], TOLERANCE * sizes[k], "phase sum %d", k);
        }
    }
    observer->operations->close(observer);
}

int main(int argc, char **argv)
{
    static const variant variants[] = {{"same_box", BOX, 2000, false},
                                       {"odd_box_many_rings", 19, 1e5, false},
                                       {"two_devices", BOX, 2000, true}};
    for (const variant *v = variants; v < variants + sizeof variants / sizeof *variants; v++) {
        add_test("pixels", v->name, pixel_sums_match_plain_loops, v);
        add_test("trials", v->name, trials_match_plain_loops, v);
    }
    return run_added_tests(argc, argv);
}
