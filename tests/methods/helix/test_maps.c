#include <complex.h>
#include <omp.h>

#include "io/mrc.h"
#include "methods/helix/maps.h"
#include "tests/support/draws.h"
#include "tests/support/programs.h"

enum { BOX = 32, VOXELS = BOX * BOX * BOX };

static const firn_helix_box box = {BOX, 10.5, 300, 2};
static const firn_helix truth = {50, 42};
static const firn_helix_options tube = {.enabled = true,
                                        .inner_diameter_angstrom = 60,
                                        .outer_diameter_angstrom = 220,
                                        .initial = {48, 41},
                                        .asu_count = 1,
                                        .central_share = 0.45,
                                        .search = true,
                                        .twist_deg = {44, 57, 0},
                                        .rise_angstrom = {38, 47, 0}};

static float map[VOXELS], other[VOXELS];
static firn_error err;

static firn_vector position(int index, int side)
{
    int x = index % side - side / 2, y = index / side % side - side / 2;
    int z = index / side / side - side / 2;
    return (firn_vector){x, y, z};
}

/* In pixels: where the j-th power of the screw takes p. */
static firn_vector screwed(firn_helix helix, int j, firn_vector p)
{
    double turn = j * helix.twist_deg * FIRN_RAD_PER_DEG;
    return (firn_vector){p.x * cos(turn) - p.y * sin(turn), p.x * sin(turn) + p.y * cos(turn),
                         p.z + j * helix.rise_angstrom / box.pixel_angstrom};
}

static void draw_helix(firn_helix helix, double noise, float *values)
{
    firn_test_draws draws = {.seed = 1};
    for (int i = 0; i < VOXELS; i++)
        values[i] = (float)(noise * (firn_test_fraction(&draws) - 0.5));
    for (int j = -6; j <= 6; j++) {
        firn_vector blob = screwed(helix, j, (firn_vector){6.5, 1, 0.3});
        for (int i = 0; i < VOXELS; i++) {
            firn_vector p = position(i, BOX), d = {p.x - blob.x, p.y - blob.y, p.z - blob.z};
            values[i] += expf((float)(-firn_vector_dot(d, d) / 6));
        }
    }
}

static double interpolate(const float *values, int side, firn_vector p)
{
    int centre = side / 2;
    double sum = 0, at[3] = {p.x + centre, p.y + centre, p.z + centre};
    for (int corner = 0; corner < 8; corner++) {
        double weight = 1;
        int index = 0;
        for (int axis = 2; axis >= 0; axis--) {
            int place = (int)floor(at[axis]) + (corner >> axis & 1);
            weight *= place >= 0 && place < side ? 1 - fabs(at[axis] - place) : 0;
            index = index * side + place;
        }
        sum += weight > 0 ? weight * values[index] : 0;
    }
    return sum;
}

static double edge(double beyond_px)
{
    return firn_soft_step((float)beyond_px, 0, (float)box.edge_px);
}

static double wall(firn_vector p)
{
    double rho = hypot(p.x, p.y), diameter_px = 2 * box.pixel_angstrom;
    return edge(tube.inner_diameter_angstrom / diameter_px - rho) *
           edge(rho - tube.outer_diameter_angstrom / diameter_px);
}

static double whole_mask(firn_vector p)
{
    double radius_px = box.diameter_angstrom / (2 * box.pixel_angstrom);
    return fmin(wall(p), edge(sqrt(firn_vector_dot(p, p)) - radius_px));
}

static double correlation_inside(const float *a, const float *b)
{
    double n = 0, sa = 0, sb = 0, ab = 0, aa = 0, bb = 0;
    for (int i = 0; i < VOXELS; i++) {
        if (whole_mask(position(i, BOX)) < 1)
            continue;
        n++, sa += a[i], sb += b[i];
        ab += a[i] * b[i], aa += a[i] * a[i], bb += b[i] * b[i];
    }
    return (ab - sa * sb / n) / sqrt((aa - sa * sa / n) * (bb - sb * sb / n));
}

static void the_cylinder_is_hollow_and_spans_the_box(void **state)
{
    (void)state;
    firn_helix_cylinder_mask(&tube, &box, map);
    for (int i = 0; i < VOXELS; i++)
        assert_close(map[i], wall(position(i, BOX)), 1e-6);
    firn_helix_options rod = tube;
    rod.inner_diameter_angstrom = -1;
    firn_helix_cylinder_mask(&rod, &box, map);
    assert_close(map[BOX / 2 * BOX + BOX / 2], 1, 0);
}

static void check_against_definition(int side, firn_helix helix)
{
    firn_test_draws draws = {.seed = 2};
    firn_helix_box sized = box;
    sized.box_px = side;
    for (int i = 0; i < VOXELS; i++)
        other[i] = map[i] = (float)firn_test_fraction(&draws);
    assert_ok(firn_helix_symmetrise(&tube, &sized, helix, map, &err), &err);
    for (int i = 0; i < side * side * side; i += 7) {
        firn_vector p = position(i, side);
        double sum = 0, count = 0;
        for (int j = -40; j <= 40; j++) {
            if (fabs(p.z + j * helix.rise_angstrom / box.pixel_angstrom) >
                tube.central_share * side / 2)
                continue;
            sum += interpolate(other, side, screwed(helix, j, p));
            count++;
        }
        assert_close(map[i], whole_mask(p) * sum / count, 1e-5);
    }
}

static void each_voxel_becomes_the_masked_mean_of_its_mates(void **state)
{
    (void)state;
    check_against_definition(BOX, (firn_helix){-71.3, 33.1});
    check_against_definition(BOX - 1, (firn_helix){179.4, 7.7}); /* odd, and a rise below a pixel */
}

static void a_positive_twist_is_right_handed(void **state)
{
    (void)state;
    draw_helix(truth, 0, other);
    memcpy(map, other, sizeof map);
    assert_ok(firn_helix_symmetrise(&tube, &box, truth, map, &err), &err);
    assert_true(correlation_inside(map, other) > 0.998);
    memcpy(map, other, sizeof map);
    assert_ok(firn_helix_symmetrise(&tube, &box, (firn_helix){-50, 42}, map, &err), &err);
    assert_true(correlation_inside(map, other) < 0.6);
}

static void symmetrising_agrees_with_relion(void **state)
{
    (void)state;
    firn_mrc theirs;
    draw_helix(truth, 1, map);
    assert_ok(
        firn_mrc_write_map_at("in.mrc", map, BOX, box.pixel_angstrom, (firn_map_origin){0}, &err),
        &err);
    firn_test_run("relion_helix_toolbox", "--impose", "--i", "in.mrc", "--o", "out.mrc",
                  "--cyl_inner_diameter", "60", "--cyl_outer_diameter", "220", "--angpix", "10.5",
                  "--rise", "40", "--twist", "50", "--z_percentage", "0.45", "--sphere_percentage",
                  "0.892857", "--width", "2");
    assert_ok(firn_mrc_read("out.mrc", &theirs, &err), &err);
    assert_ok(firn_helix_symmetrise(&tube, &box, (firn_helix){50, 40}, map, &err), &err);
    for (int i = 0; i < VOXELS; i++)
        if (whole_mask(position(i, BOX)) == 1)
            assert_close(map[i], theirs.values[i], 1e-4);
    firn_mrc_free(&theirs);
}

static double plain_variance(const float *values, firn_helix helix)
{
    double half = tube.central_share * BOX / 2, total = 0, orbit_count = 0;
    for (int i = 0; i < VOXELS; i++) {
        firn_vector p = position(i, BOX);
        double height = p.z + floor(half), sum = 0, squares = 0;
        if (wall(p) < 1 || height < 0 || height > helix.rise_angstrom / box.pixel_angstrom)
            continue;
        int count = 0;
        for (; screwed(helix, count, p).z <= half; count++) {
            double value = interpolate(values, BOX, screwed(helix, count, p));
            sum += value;
            squares += value * value;
        }
        total += squares / count - pow(sum / count, 2);
        orbit_count++;
    }
    return total / orbit_count;
}

static firn_helix_fit search(const firn_helix_options *options)
{
    firn_helix_fit fit;
    assert_ok(firn_helix_search(options, &box, map, &fit, &err), &err);
    return fit;
}

static void the_search_finds_the_least_variance(void **state)
{
    (void)state;
    draw_helix((firn_helix){52.3, 44.4}, 0.05, map);
    firn_helix_fit fit = search(&tube);
    assert_close(fit.helix.twist_deg, 52.3, 0.1);
    assert_close(fit.helix.rise_angstrom, 44.4, 0.2);
    assert_false(fit.twist_at_limit || fit.rise_at_limit);
    assert_close(fit.variance / plain_variance(map, fit.helix), 1, 1e-4);
    for (int side = 0; side < 4; side++) {
        firn_helix near = fit.helix;
        *(side < 2 ? &near.twist_deg : &near.rise_angstrom) += side % 2 ? 0.01 : -0.01;
        assert_true(plain_variance(map, near) > plain_variance(map, fit.helix));
    }
}

/* relion_helix_toolbox --search finds 49.99 degrees and 42.00 A for such a map. */
static void the_search_is_exact_without_noise_on_any_number_of_threads(void **state)
{
    (void)state;
    draw_helix(truth, 0, map);
    omp_set_num_threads(3);
    firn_helix_fit shared = search(&tube);
    omp_set_num_threads(1);
    firn_helix_fit fit = search(&tube);
    assert_close(fit.helix.twist_deg, 50, 0.03);
    assert_close(fit.helix.rise_angstrom, 42, 0.03);
    assert_memory_equal(&fit.helix, &shared.helix, sizeof fit.helix);
}

static void the_search_keeps_its_limits(void **state)
{
    (void)state;
    draw_helix(truth, 0, map);
    firn_helix_options narrow = tube;
    narrow.twist_deg.most = 49;
    narrow.rise_angstrom = (firn_helix_range){41, 41, 0};
    firn_helix_fit fit = search(&narrow);
    assert_true(fit.helix.twist_deg <= 49 && fit.helix.rise_angstrom == 41);
    narrow.twist_deg.most = 48;
    fit = search(&narrow);
    assert_true(fit.helix.twist_deg == 48 && fit.twist_at_limit && !fit.rise_at_limit);

    memset(map, 0, sizeof map);
    fit = search(&tube);
    assert_memory_equal(&fit.helix, &tube.initial, sizeof fit.helix);
    for (int i = 0; i < VOXELS; i++)
        map[i] = NAN;
    assert_fails(firn_helix_search(&tube, &box, map, &fit, &err), &err, "not finite");
}

/* Of point masses on a helix whose eight subunits make one turn and fill the box's period. */
static double complex transform(firn_vector k, int padding)
{
    double complex sum = 0;
    for (int j = 0; j < 8 * padding; j++) {
        firn_vector p = screwed((firn_helix){45, 42}, j, (firn_vector){6.5, 1, 0.3});
        sum += cexp(CMPLX(0, -2 * FIRN_PI * firn_vector_dot(k, p) / (padding * BOX)));
    }
    return sum;
}

static void each_copy_that_a_backend_adds_equals_the_transform(void **state)
{
    (void)state;
    const int padding = 2;
    firn_screw screws[3];
    firn_helix_screws((firn_helix){45, 42}, 4, box.pixel_angstrom, screws);
    const double lifts_px[3] = {-4, 4, 8};
    firn_vector k = {2, 3, 2};
    assert_true(cabs(transform(k, padding)) > 1);
    for (int s = 0; s < 3; s++) {
        double phase = 2 * FIRN_PI * k.z * screws[s].shift_z_px / (padding * BOX);
        double complex copy =
            transform(firn_matrix_apply(&screws[s].turn, k), padding) * cexp(CMPLX(0, phase));
        assert_close(screws[s].shift_z_px, lifts_px[s], 1e-12);
        assert_close(cabs(copy - transform(k, padding)), 0, 1e-9);
    }
}

static void excluded_bands_have_soft_edges(void **state)
{
    (void)state;
    firn_volume_grid grid = firn_volume_grid_for(100, 2, 100);
    float gains[102];
    assert_ok(firn_helix_axial_gains("20,10, 5 ,5", grid, 2, gains, &err), &err);
    const double expected[][2] = {{0, 1},    {18, 1}, {19, 0.5}, {20, 0.5}, {21, 0}, {38, 0},
                                  {40, 0.5}, {41, 1}, {78, 1},   {80, 0.5}, {82, 1}, {101, 1}};
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++)
        assert_close(gains[(int)expected[i][0]], expected[i][1], 1e-6);
    const char *const wrong[] = {"20", "10,20", "20,10,", "20,0", "20;10", "a,b"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_fails(firn_helix_axial_gains(wrong[i], grid, 2, gains, &err), &err, wrong[i]);
}

int main(void)
{
    omp_set_num_threads(1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cylinder_is_hollow_and_spans_the_box),
        cmocka_unit_test(each_voxel_becomes_the_masked_mean_of_its_mates),
        cmocka_unit_test(a_positive_twist_is_right_handed),
        cmocka_unit_test(symmetrising_agrees_with_relion),
        cmocka_unit_test(the_search_finds_the_least_variance),
        cmocka_unit_test(the_search_is_exact_without_noise_on_any_number_of_threads),
        cmocka_unit_test(the_search_keeps_its_limits),
        cmocka_unit_test(each_copy_that_a_backend_adds_equals_the_transform),
        cmocka_unit_test(excluded_bands_have_soft_edges),
    };
    return cmocka_run_group_tests(tests, firn_test_enter_folder, firn_test_leave_folder);
}
