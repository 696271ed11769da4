/* The operations of backend/posed.h against plain loops in double precision. */
#include "backend/posed.h"
#include "optics/optics.h"
#include "tests/backend/plain_volumes.h"
#include "volume/reconstruction/storage.h"

enum { BOX = 32, SHELL_COUNT = 16, GROUP_COUNT = 2, IMAGE_COUNT = 9, PARTICLE_COUNT = 11 };

/* Single precision, and the phases of shifts across half the box. */
#define TOLERANCE 2e-5

typedef struct {
    const char *name;
    int last_shell, mean_padding, map_count, target_count, target_padding; /* no mean for 0 */
    int64_t host_bytes;
    bool two_devices;
} variant;

typedef struct {
    firn_optics_group optics[GROUP_COUNT];
    firn_optics_tables tables[GROUP_COUNT];
    firn_posed_pixels pixels[GROUP_COUNT];
    firn_pool pool;
    float *images[IMAGE_COUNT];
    cube spectra[IMAGE_COUNT], mean, maps[FIRN_MOST_POSED_MAPS];
    _Atomic int read_count, done_count;
    firn_posed_particle particles[PARTICLE_COUNT];
    firn_matrix orientations[PARTICLE_COUNT];
    firn_posed_terms terms;
    firn_posed_images *posed;
} fixture;

static int box_of(const fixture *f, int64_t id)
{
    return f->optics[id % GROUP_COUNT].geometry.box_px;
}

static firn_status read_image(void *context, int64_t id, bool kept, float *image, firn_error *err)
{
    (void)kept, (void)err;
    fixture *f = context;
    f->read_count++;
    memcpy(image, f->images[id], (size_t)box_of(f, id) * (size_t)box_of(f, id) * sizeof *image);
    return FIRN_OK;
}

static void count_done(void *context, int count)
{
    ((fixture *)context)->done_count += count;
}

static void release_fixture(void *object)
{
    fixture *f = object;
    for (int g = 0; g < GROUP_COUNT; g++)
        firn_optics_tables_free(&f->tables[g]);
    firn_pool_release(&f->pool);
}

/* The second group has another box, a magnification, aberrations and premultiplied images. */
static void list_pixels(fixture *f)
{
    firn_error err;
    f->optics[0] = (firn_optics_group){.geometry = {BOX, 3, {{1, 0}, {0, 1}}},
                                       .voltage_kv = 300,
                                       .spherical_aberration_mm = 2.7,
                                       .amplitude_contrast = 0.1};
    f->optics[1] = f->optics[0];
    f->optics[1].geometry = (firn_geometry){35, 2.9, {{1.01, 0.02}, {-0.01, 0.98}}};
    f->optics[1].beam_tilt_x_mrad = 3;
    f->optics[1].even = (firn_zernike){4, {0.2, 10, -20, 5}};
    for (int g = 0; g < GROUP_COUNT; g++) {
        firn_plane *plane = NULL;
        assert_ok(firn_optics_tables_create(f->optics, GROUP_COUNT, g, &f->tables[g], &err), &err);
        assert_ok(firn_plane_create(&f->optics[g].geometry,
                                    &(firn_plane_sizes){BOX, 3, 1, BOX, BOX, BOX, false}, &plane,
                                    &err),
                  &err);
        firn_group_optics optics = {NULL, f->tables[g].even_aberration_rad, f->tables[g].correction,
                                    g == 1};
        assert_ok(
            firn_posed_pixels_list(plane, &optics, SHELL_COUNT, &f->pool, &f->pixels[g], &err),
            &err);
        firn_plane_free(plane);
    }
}

/* The last two particles show the images of the first two again. */
static void draw_particles(fixture *f, firn_test_draws *draws)
{
    for (int id = 0; id < IMAGE_COUNT; id++) {
        int box = box_of(f, id), reach = box / 2;
        f->images[id] = draw_floats(draws, box * box);
        f->spectra[id] = cube_transform(cube_from_floats(image_extent(box), f->images[id]),
                                        (extent){{0, -reach, 0}, {reach, reach, 0}}, box, -1);
    }
    for (int p = 0; p < PARTICLE_COUNT; p++) {
        int id = IMAGE_COUNT - 1 - p % IMAGE_COUNT;
        firn_defocus defocus = {draw_between(draws, 5000, 9000), draw_between(draws, 5000, 9000),
                                draw_between(draws, 0, 180), .scale = 1};
        f->orientations[p] = firn_euler_to_matrix((firn_euler){
            draw_between(draws, 0, 360), draw_between(draws, 0, 180), draw_between(draws, 0, 360)});
        f->particles[p] = (firn_posed_particle){
            .id = id,
            .group = id % GROUP_COUNT,
            .intensity = (float)draw_between(draws, 0.5, 2),
            .axes = firn_slice_axes_of(&f->orientations[p]),
            .centre = {(float)draw_between(draws, 12, 20), (float)draw_between(draws, 12, 20)},
            .ctf = firn_ctf_make(&f->optics[id % GROUP_COUNT], &defocus)};
    }
}

/* Of about the images' size. */
static const firn_complex *draw_spectrum(firn_test_draws *draws, firn_volume_grid grid, cube *plain)
{
    firn_complex *voxels =
        SCRATCH(firn_complex, firn_volume_voxels(grid) + FIRN_VOLUME_SLACK_BYTES / sizeof *voxels);
    *plain = cube_of_zeros(grid_extent(grid));
    for (size_t i = 0; i < plain->size; i++) {
        voxels[i] = (firn_complex){(float)draw_between(draws, -0.05, 0.05),
                                   (float)draw_between(draws, -0.05, 0.05)};
        plain->values[i] = voxels[i].re + I * voxels[i].im;
    }
    return voxels;
}

static fixture *open_fixture(const variant *v, firn_test_draws *draws)
{
    fixture *f = SCRATCH(fixture, 1);
    release_at_end(f, release_fixture);
    list_pixels(f);
    draw_particles(f, draws);
    float *weights = SCRATCH(float, (GROUP_COUNT * SHELL_COUNT));
    for (int i = 0; i < GROUP_COUNT * SHELL_COUNT; i++)
        weights[i] = (float)draw_between(draws, 0.5, 2);
    f->terms = (firn_posed_terms){.last_shell = v->last_shell,
                                  .noise_weight = weights,
                                  .mean_grid =
                                      firn_volume_grid_for(BOX, v->mean_padding, 2 * v->last_shell),
                                  .map_count = v->map_count,
                                  .map_grid = firn_volume_grid_for(BOX, 1, 2 * v->last_shell)};
    if (v->mean_padding > 0)
        f->terms.mean = draw_spectrum(draws, f->terms.mean_grid, &f->mean);
    for (int m = 0; m < v->map_count; m++)
        f->terms.maps[m] = draw_spectrum(draws, f->terms.map_grid, &f->maps[m]);

    firn_job_shape job = {.box_px = BOX,
                          .padding = 1,
                          .class_count = 1,
                          .largest_size = 2,
                          .particle_count = IMAGE_COUNT,
                          .images = {.context = f, .read = read_image}};
    firn_device *device = v->two_devices ? open_two_devices(&job) : open_device(&job);
    firn_posed_setup *setup = SCRATCH(firn_posed_setup, 1);
    *setup = (firn_posed_setup){SHELL_COUNT,   GROUP_COUNT, f->pixels,  {.enabled = true},
                                v->host_bytes, never_stop,  count_done, f};
    ON_DEVICE(device, open_posed, setup, &f->posed);
    return f;
}

/* ---- Plain values ---- */

typedef struct {
    double qx, qy, ctf, weight;
    int shell;
    double complex terms[FIRN_MOST_TERMS];
} plain_pixel;

/* From the image's frame to the padded grid. */
static firn_vector place_of(const firn_matrix *orientation, double x, double y, double z,
                            int padding)
{
    firn_matrix back = firn_matrix_transpose(orientation);
    return firn_matrix_apply(&back, (firn_vector){padding * x, padding * y, padding * z});
}

/* By a step far smaller than a cell. */
static double complex plain_turn(const fixture *f, int p, const plain_pixel *pixel, int axis)
{
    const double step = 1e-8, x = pixel->qx, y = pixel->qy;
    const double moves[3][3] = {{0, 0, y}, {0, 0, -x}, {-y, x, 0}}, *move = moves[axis];
    double complex ends[2];
    for (int end = 0; end < 2; end++) {
        double by = end ? step : -step;
        ends[end] =
            cube_read(f->mean, place_of(&f->orientations[p], x + by * move[0], y + by * move[1],
                                        by * move[2], f->terms.mean_grid.padding));
    }
    return (ends[1] - ends[0]) / (2 * step);
}

/* Says whether the pixel counts. */
static bool plain_terms(const fixture *f, int p, int kx, int ky, plain_pixel *pixel)
{
    const firn_posed_particle *particle = &f->particles[p];
    const firn_geometry *geometry = &f->optics[particle->group].geometry;
    const firn_optics_tables *tables = &f->tables[particle->group];
    int box = geometry->box_px, middle = box / 2, source = (ky + box) % box * (middle + 1) + kx;
    double length = box * geometry->pixel_angstrom;
    double sx = (geometry->magnification[0][0] * kx + geometry->magnification[0][1] * ky) / length;
    double sy = (geometry->magnification[1][0] * kx + geometry->magnification[1][1] * ky) / length;
    *pixel = (plain_pixel){.qx = sx * BOX * 3, .qy = sy * BOX * 3};
    double radius = hypot(pixel->qx, pixel->qy);
    if ((kx == 0 && ky <= 0) || radius > f->terms.last_shell - 1e-6)
        return false;
    pixel->shell = (int)(radius + 0.5);
    pixel->weight = f->terms.noise_weight[particle->group * SHELL_COUNT + pixel->shell];
    pixel->ctf =
        pow(firn_ctf_value(&particle->ctf, (firn_ctf_mode){.enabled = true}, (float)sx, (float)sy,
                           tables->even_aberration_rad ? tables->even_aberration_rad[source] : 0),
            1 + particle->group);

    double fx = 2 * FIRN_PI * kx / box, fy = 2 * FIRN_PI * ky / box;
    double complex *terms = pixel->terms;
    terms[FIRN_TERM_IMAGE] = *cube_at(f->spectra[particle->id], kx, ky, 0) * particle->intensity /
                             (box * box) *
                             cexp(I * (fx * ((double)particle->centre.x - middle) +
                                       fy * ((double)particle->centre.y - middle)));
    if (tables->correction)
        terms[FIRN_TERM_IMAGE] *= tables->correction[source].re + I * tables->correction[source].im;
    const firn_matrix *a = &f->orientations[p];
    if (f->terms.mean) {
        double complex mean = terms[FIRN_TERM_MEAN] =
            cube_read(f->mean, place_of(a, pixel->qx, pixel->qy, 0, f->terms.mean_grid.padding));
        for (int axis = 0; axis < 3; axis++)
            terms[FIRN_TERM_TURN + axis] = plain_turn(f, p, pixel, axis);
        terms[FIRN_TERM_SHIFT] = I * fx * mean;
        terms[FIRN_TERM_SHIFT + 1] = I * fy * mean;
        terms[FIRN_TERM_BLUR] = (fx * fx + fy * fy) * mean;
    }
    for (int m = 0; m < f->terms.map_count; m++)
        terms[firn_first_map_term(&f->terms) + m] =
            cube_read(f->maps[m], place_of(a, pixel->qx, pixel->qy, 0, 1));
    for (int t = FIRN_TERM_IMAGE + 1; t < firn_term_count(&f->terms); t++)
        terms[t] *= pixel->ctf;
    return true;
}

/* ---- The tests ---- */

static void check_products(const fixture *f, int p, const float *actual)
{
    int count = firn_term_count(&f->terms);
    double *expected = SCRATCH(double, firn_product_count(&f->terms));
    plain_pixel pixel;
    FOR_VOXELS (f->spectra[f->particles[p].id], kx, ky, kz) {
        for (int s = 0, counts = plain_terms(f, p, kx, ky, &pixel); counts && s < count; s++)
            for (int t = 0; t <= s; t++)
                expected[firn_triangle_index(s, t)] +=
                    pixel.weight * creal(pixel.terms[s] * conj(pixel.terms[t]));
    }
    for (int s = 0; s < count; s++)
        for (int t = 0; t <= s; t++)
            check_close(actual[firn_triangle_index(s, t)], expected[firn_triangle_index(s, t)],
                        TOLERANCE * sqrt(expected[firn_triangle_index(s, s)] *
                                         expected[firn_triangle_index(t, t)]),
                        "particle %d, terms %d and %d", p, s, t);
}

static void products_match_plain_loops(void **state)
{
    firn_error err;
    const variant *v = *state;
    firn_test_draws draws = {.seed = 5};
    fixture *f = open_fixture(v, &draws);
    int length = firn_product_count(&f->terms);
    float *first = SCRATCH(float, (PARTICLE_COUNT * length)),
          *again = SCRATCH(float, (PARTICLE_COUNT * length));
    for (int call = 0; call < 2; call++)
        assert_ok(f->posed->operations->multiply(f->posed, &f->terms, f->particles, PARTICLE_COUNT,
                                                 call == 0 ? first : again, &err),
                  &err);
    for (int p = 0; p < PARTICLE_COUNT; p++) {
        check_products(f, p, first + p * length);
        check_products(f, p, again + p * length);
    }
    assert_in_range(f->done_count, 2 * PARTICLE_COUNT, 4 * PARTICLE_COUNT);
    if (!testing_gpu())
        assert_int_equal(f->read_count == IMAGE_COUNT, v->host_bytes == INT64_MAX);
    f->posed->operations->close(f->posed);
}

static void plain_insert(const fixture *f, int p, const firn_posed_insertion *insertion,
                         plain_sums *sums, double *power)
{
    int count = firn_term_count(&f->terms);
    plain_pixel pixel;
    FOR_VOXELS (f->spectra[f->particles[p].id], kx, ky, kz) {
        if (!plain_terms(f, p, kx, ky, &pixel))
            continue;
        double complex combined = 0;
        for (int t = 0; t < count; t++)
            combined += insertion->coefficients[p * count + t] * pixel.terms[t];
        power[f->particles[p].group * SHELL_COUNT + pixel.shell] += squared_modulus(combined);
        firn_vector place =
            place_of(&f->orientations[p], pixel.qx, pixel.qy, 0, insertion->grid.padding);
        for (int t = 0; t < insertion->target_count; t++) {
            firn_target_share share = insertion->shares[p * insertion->target_count + t];
            cube_spread(sums[t].data, place, share.data * pixel.weight * pixel.ctf * combined);
            cube_spread(sums[t].weight, place, share.weight * pixel.weight * pixel.ctf * pixel.ctf);
        }
    }
}

static void insertion_matches_plain_loops(void **state)
{
    firn_error err;
    const variant *v = *state;
    firn_test_draws draws = {.seed = 6};
    fixture *f = open_fixture(v, &draws);
    firn_target_share *shares =
        (firn_target_share *)draw_floats(&draws, 2 * PARTICLE_COUNT * v->target_count);
    for (int i = 0; i < PARTICLE_COUNT * v->target_count; i++)
        shares[i] = (firn_target_share){i % 4 < 2 ? 0 : shares[i].data,
                                        i % 4 == 0 ? 0 : fabsf(shares[i].weight)};
    firn_posed_insertion insertion = {
        draw_floats(&draws, PARTICLE_COUNT * firn_term_count(&f->terms)), v->target_count, shares,
        firn_volume_grid_for(BOX, v->target_padding, 2 * v->last_shell),
        .power = SCRATCH(double, (GROUP_COUNT * SHELL_COUNT))};
    size_t voxels = firn_volume_voxels(insertion.grid);
    plain_sums *expected = SCRATCH(plain_sums, FIRN_MOST_TARGETS);
    for (int t = 0; t < v->target_count; t++) {
        insertion.sums[t] = memset(SCRATCH(firn_sum, voxels), 0x7f, voxels * sizeof(firn_sum));
        expected[t] = empty_sums(insertion.grid);
    }
    assert_ok(f->posed->operations->insert(f->posed, &f->terms, f->particles, PARTICLE_COUNT,
                                           &insertion, &err),
              &err);
    f->posed->operations->close(f->posed);

    double power[GROUP_COUNT * SHELL_COUNT] = {0};
    for (int p = 0; p < PARTICLE_COUNT; p++)
        plain_insert(f, p, &insertion, expected, power);
    check_values("the power", insertion.power, power, GROUP_COUNT * SHELL_COUNT, 10 * TOLERANCE, 0);
    for (int t = 0; t < v->target_count; t++)
        check_sums("a target", sums_from_voxels(insertion.grid, insertion.sums[t]), expected[t],
                   10 * TOLERANCE);
}

int main(int argc, char **argv)
{
    static const variant variants[] = {{"usual", 15, 2, 3, 3, 1, INT64_MAX, false},
                                       {"image_alone", 7, 0, 0, 2, 2, INT64_MAX, false},
                                       {"most_maps_few_kept", 5, 1, 16, 32, 1, 10000, false},
                                       {"no_mean_no_targets", 9, 0, 2, 0, 1, 0, false},
                                       {"two_devices", 8, 2, 1, 3, 2, INT64_MAX, true}};
    for (const variant *v = variants; v < variants + sizeof variants / sizeof *variants; v++) {
        add_test("products", v->name, products_match_plain_loops, v);
        add_test("insertion", v->name, insertion_matches_plain_loops, v);
    }
    return run_added_tests(argc, argv);
}
