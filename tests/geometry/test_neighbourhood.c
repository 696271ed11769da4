/* The candidates of local searches, against a visit to every grid point. */
#include "geometry/grid.h"
#include "geometry/healpix.h"
#include "geometry/neighbourhood.h"
#include "tests/geometry/random_views.h"

typedef struct {
    firn_euler centre;
    double sigma_rot_deg, sigma_tilt_deg;
} query;

/* differences has each grid point's distance from the centre, and is used up. */
static void check_candidates(const firn_candidate *items, int64_t count, double *differences,
                             int point_count, double sigma)
{
    double total = 0, least = INFINITY;
    int within = 0;
    for (int i = 0; i < point_count; i++) {
        least = fmin(least, differences[i]);
        within += differences[i] < 3 * sigma;
        total += differences[i] < 3 * sigma ? exp(-pow(differences[i] / sigma, 2) / 2) : 0;
    }
    assert_int_equal(within > 0 ? within : 1, count);
    for (const firn_candidate *c = items; c < items + count; c++) {
        assert_that(c->index >= 0 && c->index < point_count);
        double difference = differences[c->index];
        differences[c->index] = INFINITY;
        assert_true(within > 0 ? difference < 3 * sigma : difference < least + 1e-9);
        assert_close(c->prior, within > 0 ? -pow(difference / sigma, 2) / 2 - log(total) : 0, 1e-5);
    }
}

static double difference_deg(const firn_symmetry *group, firn_vector direction, const query *q)
{
    firn_vector centre = firn_viewing_direction(q->centre.rot_deg, q->centre.tilt_deg);
    firn_vector normal = firn_viewing_direction(q->centre.rot_deg + 90, 90);
    double least = INFINITY;
    for (int g = 0; g < group->order; g++) {
        firn_vector mate = firn_matrix_apply(&group->operators[g], direction);
        if (q->sigma_tilt_deg == 0)
            least = fmin(least, fabs(asin(firn_vector_dot(mate, normal))));
        else if (q->sigma_rot_deg == 0)
            least = fmin(least, fabs(acos(mate.z) - acos(centre.z)));
        else
            least = fmin(least, firn_vector_angle_rad(mate, centre));
    }
    return least / FIRN_RAD_PER_DEG;
}

/* The list already holds a candidate, which must stay. */
static void check_query(const firn_directions *directions, query q)
{
    firn_candidate_list list = {0};
    firn_error err;
    assert_ok(firn_local_psis(1, 0, 0, &list, &err), &err);
    assert_ok(
        firn_local_directions(directions, q.centre, q.sigma_rot_deg, q.sigma_tilt_deg, &list, &err),
        &err);
    double *differences = calloc((size_t)directions->count, sizeof *differences);
    assert_that(differences);
    for (int32_t i = 0; i < directions->count; i++)
        differences[i] = difference_deg(
            directions->symmetry,
            firn_healpix_vector(directions->healpix_order, directions->pixels[i]), &q);
    assert_true(list.items[0].index == 0 && list.items[0].prior == 0);
    check_candidates(list.items + 1, list.count - 1, differences, directions->count,
                     fmax(q.sigma_rot_deg, q.sigma_tilt_deg));
    free(differences);
    firn_candidate_list_release(&list);
}

static void check_widths(const firn_directions *directions, firn_euler centre)
{
    const double sigmas_in_steps[] = {0.013, 0.31, 1.03, 9.7};
    for (int i = 0; i < COUNT_OF(sigmas_in_steps); i++) {
        double sigma = sigmas_in_steps[i] * firn_healpix_step_deg(directions->healpix_order);
        check_query(directions, (query){centre, sigma, sigma / 2});
        check_query(directions, (query){centre, 0, sigma});
        check_query(directions, (query){centre, sigma, 0});
    }
}

static void directions_match_a_full_visit(void **state)
{
    (void)state;
    static const char *const names[] = {"C1", "C2", "C7", "D1", "D2", "D7", "T", "O", "I2", "I4"};
    const firn_euler awkward[] = {{0, 0, 0},    {33, 180, 0},  {180, 90, 0},
                                  {-180, 1, 0}, {400, -35, 0}, {20, 200, 0}};
    firn_test_draws draws = {.seed = 4};
    for (int n = 0; n < COUNT_OF(names); n++) {
        firn_symmetry *group = group_named(names[n]);
        for (int order = 2; order <= 3; order++) {
            firn_directions *directions =
                directions_of(group, order, n < 3 && order == 2 ? 50 : NO_TILT_LIMIT);
            for (int i = 0; i < 2 * COUNT_OF(awkward); i++)
                check_widths(directions, i % 2 ? awkward[i / 2] : random_angles(&draws));
            firn_directions_free(directions);
        }
        firn_symmetry_free(group);
    }
}

static void fine_grids_match_a_full_visit(void **state)
{
    (void)state;
    firn_symmetry *group = group_named("D3");
    firn_directions *directions = directions_of(group, 7, NO_TILT_LIMIT);
    const firn_euler centres[] = {{12, 0.4, 0}, {-90.2, 90.3, 0}, {150, 48.1, 0}};
    for (int i = 0; i < COUNT_OF(centres); i++) {
        check_query(directions, (query){centres[i], 0.47, 0.47});
        check_query(directions, (query){centres[i], 0.001, 0.001});
    }
    firn_directions_free(directions);
    firn_symmetry_free(group);
}

/* The whole grid has 12.6 million pixels, and visiting it for each query would take hours. A cap
 * of three steps holds 9 pi (60 degrees)^2 / (4 pi / 12) = 29.6 of them. */
static void order_10_is_queried_without_a_visit(void **state)
{
    (void)state;
    enum { QUERIES = 20000 };
    firn_symmetry *group = group_named("D2");
    firn_directions *directions = directions_of(group, 10, NO_TILT_LIMIT);
    firn_test_draws draws = {.seed = 5};
    firn_candidate_list list = {0};
    firn_error err;
    double step = firn_healpix_step_deg(10), total = 0;
    for (int i = 0; i < QUERIES; i++) {
        query q = {random_angles(&draws), step, step};
        list.count = 0;
        assert_ok(firn_local_directions(directions, q.centre, step, step, &list, &err), &err);
        total += (double)list.count;
        if (i % 20 != 0)
            continue;
        list.count = 0;
        assert_ok(firn_local_directions(directions, q.centre, 1e-9, 1e-9, &list, &err), &err);
        assert_int_equal(1, list.count);
        firn_vector nearest = firn_healpix_vector(10, directions->pixels[list.items[0].index]);
        assert_true(difference_deg(group, nearest, &q) < 1.1 * step);
    }
    assert_close(total / QUERIES, 29.6, 0.2);
    firn_candidate_list_release(&list);
    firn_directions_free(directions);
    firn_symmetry_free(group);
}

static void psis_match_a_full_visit(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 6};
    firn_candidate_list list = {0};
    firn_error err;
    for (int n = 0; n < 2000; n++) {
        double differences[100], centre = 2000 * firn_test_fraction(&draws) - 1000;
        double sigma = pow(10, 3.5 * firn_test_fraction(&draws) - 1);
        int count = 1 + firn_test_below(&draws, 100);
        for (int i = 0; i < count; i++)
            differences[i] = fabs(remainder(i * 360.0 / count - centre, 360));
        list.count = 0;
        assert_ok(firn_local_psis(count, centre, sigma, &list, &err), &err);
        check_candidates(list.items, list.count, differences, count, sigma);
    }
    firn_candidate_list_release(&list);
}

static void the_cut_off_itself_is_outside(void **state)
{
    (void)state;
    firn_candidate_list list = {0};
    firn_error err;
    assert_ok(firn_local_psis(96, 7.5, 3.75, &list, &err), &err);
    assert_int_equal(5, list.count);
    firn_candidate_list_release(&list);
}

static void free_angles_are_uniform(void **state)
{
    (void)state;
    firn_symmetry *group = group_named("C4");
    firn_directions *directions = directions_of(group, 3, NO_TILT_LIMIT);
    firn_candidate_list list = {0};
    firn_error err;
    assert_ok(firn_local_directions(directions, (firn_euler){NAN, NAN, 0}, 0, 0, &list, &err),
              &err);
    assert_ok(firn_local_psis(192, NAN, 0, &list, &err), &err);
    assert_int_equal(2 * 192, list.count);
    for (int i = 0; i < list.count; i++) {
        assert_int_equal(i % 192, list.items[i].index);
        assert_close(list.items[i].prior, -log(192), 1e-6);
    }
    assert_fails(firn_local_directions(directions, (firn_euler){NAN, 0, 0}, 1, 1, &list, &err),
                 &err, "not finite");
    assert_fails(firn_local_psis(192, INFINITY, 1, &list, &err), &err, "not finite");
    firn_candidate_list_release(&list);
    firn_directions_free(directions);
    firn_symmetry_free(group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(directions_match_a_full_visit),
        cmocka_unit_test(fine_grids_match_a_full_visit),
        cmocka_unit_test(order_10_is_queried_without_a_visit),
        cmocka_unit_test(psis_match_a_full_visit),
        cmocka_unit_test(the_cut_off_itself_is_outside),
        cmocka_unit_test(free_angles_are_uniform),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
