/* The operations on whole volumes, against plain loops and known values. */
#include "backend/maps.h"
#include "geometry/symmetry.h"
#include "tests/backend/plain_volumes.h"

/* Rounding in single precision, through transforms and sums of up to 60 terms. */
#define ROUNDING 2e-5

typedef struct {
    const char *name;
    int box_px, padding, size;
} shape;

static const shape SHAPES[] = {
    {"part", 20, 2, 14},          {"full", 16, 2, 16},    {"unpadded", 22, 1, 18},
    {"unpadded_full", 16, 1, 16}, {"odd_box", 15, 2, 14}, {"tiny", 16, 2, 2},
};

/* For what is slow in plain loops. */
static const shape SMALL_SHAPES[] = {
    {"part", 15, 2, 12}, {"full", 12, 2, 12}, {"unpadded_full", 16, 1, 16}};

typedef struct {
    firn_device *device;
    firn_volume_grid grid;
    int shell_count;
    firn_test_draws draws;
    firn_sums *const *sums;
} fixture;

static firn_job_shape job_for(const shape *s)
{
    return (firn_job_shape){.box_px = s->box_px,
                            .padding = s->padding,
                            .class_count = 2,
                            .reference_count = 4,
                            .sums_count = 4,
                            .largest_size = s->size,
                            .particle_count = 1};
}

static fixture begin(const shape *s)
{
    firn_job_shape job = job_for(s);
    fixture f = {open_device(&job),
                 firn_volume_grid_for(s->box_px, s->padding, s->size),
                 s->box_px / 2 + 1,
                 {.seed = 1},
                 NULL};
    f.sums = sums_on(f.device);
    ON_DEVICE(f.device, begin_iteration, s->size);
    return f;
}

/* Not zero, so that a backend has to write every shell. */
static double *stale_spectrum(const fixture *f)
{
    double *values = SCRATCH(double, f->shell_count);
    for (int j = 0; j < f->shell_count; j++)
        values[j] = -7;
    return values;
}

static cube random_map(fixture *f)
{
    cube map = cube_of_zeros(map_extent(f->grid.box_px));
    for (size_t i = 0; i < map.size; i++)
        map.values[i] = (float)(0.05 + draw_normal(&f->draws));
    return map;
}

/* Weights fall with the radius. A share `holes` of them is zero, and as many are below the floor.
 * B / W is a smooth signal plus noise. */
static plain_sums random_sums(fixture *f, double holes)
{
    plain_sums sums = empty_sums(f->grid);
    FOR_VOXELS (sums.data, x, y, z) {
        double kind = firn_test_fraction(&f->draws), r = length_of(x, y, z);
        double weight = draw_between(&f->draws, 10, 90) / (1 + r);
        weight *= kind < holes ? 0 : kind < 2 * holes ? 1e-4 : 1;
        double re = draw_normal(&f->draws), im = r > 0 ? draw_normal(&f->draws) : 0;
        double complex value = 0.5 * cexp(0.3 * I * (x - y + 0.5 * z)) + re + im * I;
        *cube_at(sums.weight, x, y, z) = (float)weight;
        *cube_at(sums.data, x, y, z) = (float complex)(weight * value);
    }
    return sums;
}

/* Gives the device such sums, and completes them. */
static plain_sums fill_sums(fixture *f, int index, double holes)
{
    plain_sums sums = random_sums(f, holes);
    write_device_sums(f->device, f->sums[index], sums);
    ON_DEVICE(f->device, complete_sums, f->sums[index], NULL, 0);
    return plain_complete(sums, NULL, 0);
}

static void check_device_sums(const fixture *f, const char *what, int index, plain_sums expected)
{
    check_sums(what, read_device_sums(f->device, f->sums[index], f->grid), expected, ROUNDING);
}

static void check_map(const char *what, const float *map, cube expected)
{
    check_cube(what, cube_from_floats(expected.span, map), expected, ROUNDING, 1);
}

static void power_matches_plain_loops(void **state)
{
    fixture f = begin(*state);
    const float *map = cube_real_parts(random_map(&f));
    double *power = stale_spectrum(&f);
    ON_DEVICE(f.device, set_reference, references_on(f.device)[3], map, power);
    check_values("power", power, plain_power(f.grid, plain_reference(f.grid, map)), f.shell_count,
                 ROUNDING, 0);
}

/* The transform of a unit point at the centre is 1 / box^2 everywhere. */
static void a_point_has_flat_power(void **state)
{
    fixture f = begin(*state);
    cube point = cube_of_zeros(map_extent(f.grid.box_px));
    *cube_at(point, 0, 0, 0) = 1;
    double *power = stale_spectrum(&f), *expected = SCRATCH(double, f.shell_count);
    for (int j = 0; j <= f.grid.radius / f.grid.padding; j++)
        expected[j] = 0.5 / pow(f.grid.box_px, 4);
    ON_DEVICE(f.device, set_reference, references_on(f.device)[0], cube_real_parts(point), power);
    check_values("power", power, expected, f.shell_count, ROUNDING, 0);
}

static void filter_map(const fixture *f, const firn_map_filter *filter, float *map)
{
    firn_error err;
    firn_maps maps = {.device = f->device, .box_px = f->grid.box_px};
    assert_ok(firn_maps_filter(&maps, filter, map, &err), &err);
    firn_maps_release(&maps);
}

static void filters_match_plain_loops(void **state)
{
    fixture f = begin(*state);
    cube map = random_map(&f);
    const float *mask = cube_real_parts(random_map(&f));
    const struct {
        const char *name;
        firn_map_filter filter;
    } cases[] = {
        {"no filter", {.mask = mask}},
        {"low-pass", {.lowpass_shell = 3.4}},
        {"low-pass in the corners", {.lowpass_shell = 0.6 * f.grid.box_px}},
        {"low-pass beyond the corners", {.lowpass_shell = 1e4}},
        {"sphere", {.flatten = true, .radius_px = 4.5f, .edge_px = 3}},
        {"hard sphere", {.flatten = true, .radius_px = 5.5f}},
        {"low-pass and mask", {.lowpass_shell = 5, .flatten = true, .mask = mask}},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        float *filtered = cube_real_parts(map);
        filter_map(&f, &cases[i].filter, filtered);
        check_map(cases[i].name, filtered, plain_filter(map, &cases[i].filter));
    }
}

static void lowpass_halves_its_own_shell(void **state)
{
    fixture f = begin(*state);
    cube wave = cube_of_zeros(map_extent(f.grid.box_px)), half = cube_copy(wave);
    FOR_VOXELS (wave, x, y, z) {
        *cube_at(wave, x, y, z) = sin(2 * FIRN_PI * (3 * x - 4 * z) / f.grid.box_px);
        *cube_at(half, x, y, z) = *cube_at(wave, x, y, z) / 2;
    }
    float *map = cube_real_parts(wave);
    filter_map(&f, &(firn_map_filter){.lowpass_shell = 5}, map);
    check_map("filtered wave", map, half);
}

static void sums_move_in_runs(void **state)
{
    fixture f = begin(*state);
    size_t total = firn_volume_voxels(f.grid), first = total / 3, count = total / 2;
    plain_sums expected = random_sums(&f, 0);
    write_device_sums(f.device, f.sums[1], expected);
    firn_sum *run = SCRATCH(firn_sum, count);
    ON_DEVICE(f.device, read_sums, f.sums[1], first, count, run);
    for (size_t i = 0; i < count; i++)
        assert_true(run[i].weight == (float)creal(expected.weight.values[first + i]));
    ON_DEVICE(f.device, add_to_sums, f.sums[1], total - count, count, run);
    for (size_t i = 0; i < count; i++) {
        expected.data.values[total - count + i] += run[i].re + I * run[i].im;
        expected.weight.values[total - count + i] += run[i].weight;
    }
    check_sums("written sums", read_device_sums(f.device, f.sums[1], f.grid), expected, 2e-7);
    check_device_sums(&f, "other sums", 2, empty_sums(f.grid));
}

/* In pieces of a few rows. Gives the bytes. */
static size_t move_packed(const fixture *f, firn_packed_ball ball, int from, int to)
{
    enum { PIECE_BYTES = 3000 };
    float *values = SCRATCH(float, PIECE_BYTES);
    size_t bytes = 0;
    for (firn_ball_piece piece = {.ball = ball}; firn_ball_piece_next(&piece, PIECE_BYTES);) {
        ON_DEVICE(f->device, pack_sums, f->sums[from], &piece, values);
        ON_DEVICE(f->device, add_packed, f->sums[to], &piece, values);
        bytes += firn_ball_piece_floats(&piece) * sizeof(float);
    }
    return bytes;
}

static void packed_sums_carry_their_ball(void **state)
{
    fixture f = begin(*state);
    const firn_packed_ball balls[] = {firn_packed_ball_whole(f.grid),
                                      firn_packed_ball_centre(f.grid, 1)};
    plain_sums terms = random_sums(&f, 0);
    assert_false(f.device->backend->holds_sums(f.device, f.sums[0]));
    write_device_sums(f.device, f.sums[0], terms);
    assert_true(f.device->backend->holds_sums(f.device, f.sums[0]));
    for (int i = 0; i < 2; i++) {
        plain_sums expected = random_sums(&f, 0);
        write_device_sums(f.device, f.sums[1], expected);
        assert_int_equal(move_packed(&f, balls[i], 0, 1), firn_packed_ball_bytes(balls[i]));
        FOR_VOXELS (terms.data, x, y, z) {
            if (x * x + y * y + z * z > balls[i].radius * balls[i].radius)
                continue;
            *cube_at(expected.data, x, y, z) += *cube_at(terms.data, x, y, z);
            *cube_at(expected.weight, x, y, z) += *cube_at(terms.weight, x, y, z);
        }
        check_sums("added sums", read_device_sums(f.device, f.sums[1], f.grid), expected, ROUNDING);
    }
}

static void unpadded_sums_give_the_same_fsc(void **state)
{
    fixture f = begin(*state);
    plain_sums first = random_sums(&f, 0.1), second = random_sums(&f, 0.1);
    write_device_sums(f.device, f.sums[0], first);
    write_device_sums(f.device, f.sums[1], second);
    move_packed(&f, firn_packed_ball_unpadded(f.grid), 1, 2);
    double *fsc = stale_spectrum(&f), *expected = plain_correlate(first, second);
    ON_DEVICE(f.device, correlate_sums, f.sums[0], f.sums[2], fsc);
    for (int j = 0; j < f.shell_count; j++)
        assert_true(fabs(fsc[j] - expected[j]) < ROUNDING);
}

static void iterations_start_from_zero(void **state)
{
    fixture f = begin(*state);
    const int sizes[] = {6, f.grid.box_px, 10, 10};
    for (int i = 0; i < 4; i++) {
        write_device_sums(f.device, f.sums[2], random_sums(&f, 0));
        ON_DEVICE(f.device, begin_iteration, sizes[i]);
        f.grid = firn_volume_grid_for(f.grid.box_px, f.grid.padding, sizes[i]);
        check_device_sums(&f, "sums of a new iteration", 2, empty_sums(f.grid));
        const float *map = cube_real_parts(random_map(&f));
        double *power = stale_spectrum(&f);
        ON_DEVICE(f.device, set_reference, references_on(f.device)[2], map, power);
        check_values("power", power, plain_power(f.grid, plain_reference(f.grid, map)),
                     f.shell_count, ROUNDING, 0);
    }
}

static void check_completion(const shape *s, const char *name)
{
    fixture f = begin(s);
    firn_error err;
    firn_symmetry *group = NULL;
    assert_ok(firn_symmetry_create(name, &group, &err), &err);
    int count = group->order - 1;
    firn_matrix *operators = SCRATCH(firn_matrix, count);
    memcpy(operators, group->operators + 1, count * sizeof *operators);
    firn_symmetry_free(group);

    plain_sums sums = random_sums(&f, 0.1);
    write_device_sums(f.device, f.sums[1], sums);
    ON_DEVICE(f.device, complete_sums, f.sums[1], operators, count);
    check_device_sums(&f, name, 1, plain_complete(sums, operators, count));
}

static void completion_matches_plain_loops(void **state)
{
    check_completion(*state, "D3");
}

static void symmetry_matches_plain_loops(void **state)
{
    check_completion(&(shape){"", 16, 2, 8}, *state);
}

/* Rows longer than the runs that a backend cuts them into. */
static void long_rows_are_symmetrised(void **state)
{
    check_completion(&(shape){"", 66, 2, 66}, *state);
}

static void turns_about_z_need_not_form_a_group(void **state)
{
    fixture f = begin(*state);
    const firn_matrix operators[] = {firn_axis_rotation((firn_vector){0, 0, 1}, FIRN_PI),
                                     firn_axis_rotation((firn_vector){0, 0, 1}, 0.4)};
    plain_sums sums = random_sums(&f, 0.1);
    write_device_sums(f.device, f.sums[1], sums);
    ON_DEVICE(f.device, complete_sums, f.sums[1], operators, 2);
    check_device_sums(&f, "sums", 1, plain_complete(sums, operators, 2));
}

static void screws_match_plain_loops(void **state)
{
    fixture f = begin(*state);
    const firn_vector z = {0, 0, 1};
    const firn_screw screws[] = {{firn_axis_rotation(z, -0.7), -1.3},
                                 {firn_axis_rotation(z, 0.7), 1.3},
                                 {firn_axis_rotation(z, FIRN_PI), 2.6},
                                 {firn_axis_rotation(z, 0), 3.9},
                                 {firn_axis_rotation((firn_vector){0.6, 0, 0.8}, 2), 0.5}};
    plain_sums sums = fill_sums(&f, 1, 0.1);
    ON_DEVICE(f.device, add_copies, f.sums[1], screws, 0);
    check_device_sums(&f, "sums without copies", 1, sums);
    ON_DEVICE(f.device, add_copies, f.sums[1], screws, 5);
    check_device_sums(&f, "sums with copies", 1, plain_add_copies(sums, screws, 5));
}

static void joining_averages_the_centre(void **state)
{
    fixture f = begin(*state);
    plain_sums a = fill_sums(&f, 0, 0), b = fill_sums(&f, 2, 0);
    const int shells[] = {0, 3, f.grid.box_px};
    for (int i = 0; i < 3; i++) {
        FOR_VOXELS (a.data, x, y, z) {
            if (length_of(x, y, z) > f.grid.padding * shells[i])
                continue;
            size_t v = firn_volume_index(f.grid, x, y, z);
            a.data.values[v] = b.data.values[v] = (a.data.values[v] + b.data.values[v]) / 2;
            a.weight.values[v] = b.weight.values[v] = (a.weight.values[v] + b.weight.values[v]) / 2;
        }
        ON_DEVICE(f.device, join_sums, f.sums[0], f.sums[2], shells[i]);
        check_device_sums(&f, "first sums", 0, a);
        check_device_sums(&f, "second sums", 2, b);
    }
}

static void adding_changes_one_of_the_sums(void **state)
{
    fixture f = begin(*state);
    plain_sums a = fill_sums(&f, 1, 0), b = fill_sums(&f, 3, 0);
    for (size_t v = 0; v < a.data.size; v++) {
        a.data.values[v] += b.data.values[v];
        a.weight.values[v] += b.weight.values[v];
    }
    ON_DEVICE(f.device, add_sums, f.sums[1], f.sums[3]);
    check_device_sums(&f, "total", 1, a);
    check_device_sums(&f, "added sums", 3, b);
}

static void spectra_match_plain_loops(void **state)
{
    fixture f = begin(*state);
    plain_sums a = fill_sums(&f, 0, 0.3), b = fill_sums(&f, 2, 0.3);
    double *fsc = stale_spectrum(&f), *weights = stale_spectrum(&f);
    ON_DEVICE(f.device, correlate_sums, f.sums[0], f.sums[2], fsc);
    check_values("FSC", fsc, plain_correlate(a, b), f.shell_count, 0, ROUNDING);
    ON_DEVICE(f.device, mean_weights, f.sums[2], weights);
    check_values("mean weight", weights, plain_mean_weights(b), f.shell_count, ROUNDING, 0);
}

static void opposite_sums_correlate_negatively(void **state)
{
    fixture f = begin(*state);
    plain_sums sums = random_sums(&f, 0);
    write_device_sums(f.device, f.sums[0], sums);
    for (size_t v = 0; v < sums.data.size; v++)
        sums.data.values[v] *= -3;
    write_device_sums(f.device, f.sums[1], sums);
    ON_DEVICE(f.device, complete_sums, f.sums[0], NULL, 0);
    ON_DEVICE(f.device, complete_sums, f.sums[1], NULL, 0);
    double *fsc = stale_spectrum(&f), *expected = SCRATCH(double, f.shell_count);
    for (int j = 0; j <= f.grid.radius / f.grid.padding; j++)
        expected[j] = j == 0 ? 1 : -1;
    ON_DEVICE(f.device, correlate_sums, f.sums[0], f.sums[1], fsc);
    check_values("FSC", fsc, expected, f.shell_count, ROUNDING, 0);
}

static double *falling_tau2(const fixture *f)
{
    double *tau2 = SCRATCH(double, f->shell_count);
    for (int j = 0; j < f->shell_count; j++)
        tau2[j] = 2 / (pow(f->grid.padding, 3) * (1 + j));
    return tau2;
}

static void check_reconstruction(const fixture *f, const char *what, plain_sums sums,
                                 const double *tau2, const firn_map_filter *filter)
{
    cube expected = plain_reconstruct(sums, tau2, 0);
    float *map = SCRATCH(float, expected.size);
    double *completeness = tau2 ? stale_spectrum(f) : NULL;
    memset(map, 0xff, expected.size * sizeof *map);
    ON_DEVICE(f->device, reconstruct, f->sums[1], tau2, 0, filter, map, completeness);
    check_map(what, map, filter ? plain_filter(expected, filter) : expected);
    if (tau2)
        check_values("completeness", completeness, plain_completeness(sums, tau2), f->shell_count,
                     1e-6, 0);
}

static void reconstruction_matches_plain_loops(void **state)
{
    fixture f = begin(*state);
    plain_sums sums = fill_sums(&f, 1, 0.1);
    firn_map_filter filter = {.lowpass_shell = 5.5, .flatten = true, .radius_px = 5, .edge_px = 2};
    check_reconstruction(&f, "unregularised map", sums, NULL, NULL);
    check_reconstruction(&f, "regularised map", sums, falling_tau2(&f), NULL);
    check_reconstruction(&f, "filtered map", sums, falling_tau2(&f), &filter);
    check_device_sums(&f, "sums afterwards", 1, sums);
}

static void gridding_matches_plain_loops(void **state)
{
    fixture f = begin(*state);
    plain_sums sums = fill_sums(&f, 1, 0.1);
    const struct {
        const char *name;
        const double *tau2;
        double weight;
    } cases[] = {{"regularised map", falling_tau2(&f), 37},
                 {"map that starts at the floor", NULL, 1e7}};
    for (int i = 0; i < 2; i++) {
        cube expected = plain_reconstruct(sums, cases[i].tau2, cases[i].weight);
        float *map = SCRATCH(float, expected.size);
        ON_DEVICE(f.device, reconstruct, f.sums[1], cases[i].tau2, cases[i].weight, NULL, map,
                  NULL);
        check_map(cases[i].name, map, expected);
    }
    check_device_sums(&f, "sums afterwards", 1, sums);
}

/* On the CPU, the number of threads changes no bit. */
static void reconstruction_matches_one_thread(void **state)
{
    fixture f = begin(*state);
    firn_job_shape job = job_for(*state);
    firn_device *devices[] = {f.device, open_portable_device(&job)};
    plain_sums sums = random_sums(&f, 0.1);
    extent span = map_extent(f.grid.box_px);
    float *map = cube_real_parts(cube_of_zeros(span));
    cube maps[2];
    for (int i = 0; i < 2; i++) {
        ON_DEVICE(devices[i], begin_iteration, job.largest_size);
        write_device_sums(devices[i], sums_on(devices[i])[0], sums);
        ON_DEVICE(devices[i], complete_sums, sums_on(devices[i])[0], NULL, 0);
        ON_DEVICE(devices[i], reconstruct, sums_on(devices[i])[0], falling_tau2(&f), 0, NULL, map,
                  NULL);
        maps[i] = cube_from_floats(span, map);
    }
    check_cube("map", maps[0], maps[1], testing_gpu() ? ROUNDING : 0, 1);
}

static void shells_without_signal_are_damped(void **state)
{
    fixture f = begin(*state);
    plain_sums sums = fill_sums(&f, 1, 0);
    double *tau2 = falling_tau2(&f);
    tau2[2] = tau2[6] = 0;
    tau2[7] = 1e-300;
    check_reconstruction(&f, "map", sums, tau2, NULL);
}

static void empty_sums_give_zeros(void **state)
{
    fixture f = begin(*state);
    ON_DEVICE(f.device, complete_sums, f.sums[0], NULL, 0);
    ON_DEVICE(f.device, complete_sums, f.sums[1], NULL, 0);
    double *zeros = SCRATCH(double, f.shell_count), *spectrum = stale_spectrum(&f);
    check_reconstruction(&f, "unregularised map", empty_sums(f.grid), NULL, NULL);
    check_reconstruction(&f, "map without a prior variance", empty_sums(f.grid), zeros, NULL);
    ON_DEVICE(f.device, mean_weights, f.sums[1], spectrum);
    check_values("mean weight", spectrum, zeros, f.shell_count, 0, 0);
    ON_DEVICE(f.device, correlate_sums, f.sums[0], f.sums[1], spectrum);
    check_values("FSC from shell 1", spectrum + 1, zeros, f.shell_count - 1, 0, 0);
}

/* B / W is the transform of a Gaussian of height 1 off the centre, from its formula. That pins
 * the grey scale, the axes and the sign of the phases. */
static void a_gaussian_comes_back(void **state)
{
    fixture f = begin(*state);
    const double width = 1.6, centre[3] = {2, -1, 1}, box = f.grid.box_px;
    double length = f.grid.padding * box;
    plain_sums sums = empty_sums(f.grid);
    FOR_VOXELS (sums.data, x, y, z) {
        double height = pow(2 * FIRN_PI * width * width, 1.5) / (box * box);
        double decay = exp(-2 * pow(FIRN_PI * width * length_of(x, y, z) / length, 2));
        double turns = (x * centre[0] + y * centre[1] + z * centre[2]) / length;
        *cube_at(sums.weight, x, y, z) = 5;
        *cube_at(sums.data, x, y, z) = 5 * height * decay * cexp(-2 * FIRN_PI * I * turns);
    }
    write_device_sums(f.device, f.sums[0], sums);
    ON_DEVICE(f.device, complete_sums, f.sums[0], NULL, 0);
    cube expected = cube_of_zeros(map_extent(f.grid.box_px));
    FOR_VOXELS (expected, x, y, z) {
        double distance = hypot(hypot(x - centre[0], y - centre[1]), z - centre[2]);
        double angle = FIRN_PI * fmax(length_of(x, y, z), 1e-9) / length;
        *cube_at(expected, x, y, z) =
            exp(-pow(distance / width, 2) / 2) / pow(sin(angle) / angle, 2);
    }
    float *map = SCRATCH(float, expected.size);
    ON_DEVICE(f.device, reconstruct, f.sums[0], NULL, 0, NULL, map, NULL);
    /* The Gaussian's tails are cut off at the Nyquist frequency and in the corners. */
    check_cube("map", cube_from_floats(expected.span, map), expected, 5e-3, 1);
}

int main(int argc, char **argv)
{
    static const char *const groups[] = {"C1", "C2", "C3", "C4", "C6", "D1", "D2", "D4",
                                         "D7", "T",  "O",  "I1", "I2", "I3", "I4"};
    const shape *part = &SHAPES[0], *full = &SHAPES[1];
    for (const shape *s = SHAPES; s < SHAPES + sizeof SHAPES / sizeof *SHAPES; s++) {
        add_test("power", s->name, power_matches_plain_loops, s);
        add_test("complete", s->name, completion_matches_plain_loops, s);
        add_test("join", s->name, joining_averages_the_centre, s);
        add_test("spectra", s->name, spectra_match_plain_loops, s);
        add_test("reconstruct", s->name, reconstruction_matches_plain_loops, s);
        add_test("screws", s->name, screws_match_plain_loops, s);
        add_test("packed", s->name, packed_sums_carry_their_ball, s);
        add_test("packed_fsc", s->name, unpadded_sums_give_the_same_fsc, s);
    }
    for (const shape *s = SMALL_SHAPES; s < SMALL_SHAPES + 3; s++)
        add_test("gridding", s->name, gridding_matches_plain_loops, s);
    for (size_t g = 0; g < sizeof groups / sizeof *groups; g++)
        add_test("symmetry", groups[g], symmetry_matches_plain_loops, groups[g]);
    add_test("symmetry", "long_rows", long_rows_are_symmetrised, "C6");
    add_test("symmetry", "no_group", turns_about_z_need_not_form_a_group, part);
    add_test("reconstruct", "portable", reconstruction_matches_one_thread, part);
    add_test("power", "point", a_point_has_flat_power, part);
    add_test("filter", "even_box", filters_match_plain_loops, full);
    add_test("filter", "odd_box", filters_match_plain_loops, &SHAPES[4]);
    add_test("filter", "wave", lowpass_halves_its_own_shell, full);
    add_test("sums", "move", sums_move_in_runs, part);
    add_test("sums", "add", adding_changes_one_of_the_sums, part);
    add_test("sums", "empty", empty_sums_give_zeros, part);
    add_test("sums", "new_iteration", iterations_start_from_zero, part);
    add_test("spectra", "opposite", opposite_sums_correlate_negatively, part);
    add_test("reconstruct", "no_signal", shells_without_signal_are_damped, full);
    add_test("reconstruct", "gaussian", a_gaussian_comes_back, full);
    return run_added_tests(argc, argv);
}
