/* Point groups, asymmetric units and the distance between orientations. */
#include "tests/geometry/random_views.h"

typedef struct {
    int fold;
    firn_vector axis;
} generator;

/* RELION's settings, to six decimals. */
static const struct {
    const char *name;
    int order;
    generator generators[3];
} GROUPS[] = {
    {"C1", 1, {{0}}},
    {"c2", 2, {{2, {0, 0, 1}}}},
    {"C5", 5, {{5, {0, 0, 1}}}},
    {"C34", 34, {{34, {0, 0, 1}}}},
    {"D1", 2, {{2, {1, 0, 0}}}},
    {"D2", 4, {{2, {0, 0, 1}}, {2, {1, 0, 0}}}},
    {"D3", 6, {{3, {0, 0, 1}}, {2, {1, 0, 0}}}},
    {"D4", 8, {{4, {0, 0, 1}}, {2, {1, 0, 0}}}},
    {"d7", 14, {{7, {0, 0, 1}}, {2, {1, 0, 0}}}},
    {"T", 12, {{3, {0, 0, 1}}, {2, {0, 0.816497, 0.577350}}}},
    {"o", 24, {{4, {0, 0, 1}}, {3, {1, 1, 1}}}},
    {"I", 60, {{2, {0, 0, 1}}, {5, {0.525731, 0, 0.850651}}, {3, {0, 0.356822, 0.934172}}}},
    {"I1", 60, {{2, {1, 0, 0}}, {5, {0.850651, 0, -0.525731}}, {3, {0.934172, 0.356822, 0}}}},
    {"i2", 60, {{2, {0, 0, 1}}, {5, {0.525731, 0, 0.850651}}, {3, {0, 0.356822, 0.934172}}}},
    {"I3",
     60,
     {{2, {-0.525731, 0, 0.850651}}, {5, {0, 0, 1}}, {3, {-0.491123, 0.356822, 0.794654}}}},
    {"I4",
     60,
     {{2, {0.525731, 0, 0.850651}},
      {5, {0.894427, 0, 0.447214}},
      {3, {0.491123, 0.356822, 0.794654}}}},
};

static int occurrences(const firn_symmetry *group, const firn_matrix *a, double tolerance)
{
    int count = 0;
    for (int g = 0; g < group->order; g++)
        count += firn_matrix_difference(a, &group->operators[g]) < tolerance;
    return count;
}

static void groups_are_closed_and_hold_their_generators(void **state)
{
    (void)state;
    const firn_matrix identity = firn_matrix_identity();
    for (int i = 0; i < COUNT_OF(GROUPS); i++) {
        firn_symmetry *group = group_named(GROUPS[i].name);
        int order = group->order;
        assert_int_equal(GROUPS[i].order, order);
        assert_close(firn_matrix_difference(&group->operators[0], &identity), 0, 0);
        for (const generator *g = GROUPS[i].generators; g < GROUPS[i].generators + 3; g++) {
            firn_matrix turn =
                g->fold ? firn_axis_rotation(g->axis, 2 * FIRN_PI / g->fold) : identity;
            assert_int_equal(1, occurrences(group, &turn, 1e-5));
        }
        for (int pair = 0; pair < order * order; pair++) {
            firn_matrix product = firn_matrix_product(&group->operators[pair / order],
                                                      &group->operators[pair % order]);
            assert_int_equal(1, occurrences(group, &product, 1e-12));
        }
        firn_symmetry_free(group);
    }
}

static void each_view_has_one_mate_in_the_asymmetric_unit(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 2};
    for (int i = 0; i < COUNT_OF(GROUPS); i++) {
        firn_symmetry *group = group_named(GROUPS[i].name);
        for (int n = 0; n < 200; n++) {
            firn_matrix a = firn_euler_to_matrix(random_angles(&draws));
            firn_matrix folded = firn_symmetry_fold(group, &a);
            int inside = 0;
            for (int g = 0; g < group->order; g++) {
                firn_matrix mate = firn_matrix_product(&a, &group->operators[g]);
                if (firn_symmetry_depth(group, firn_matrix_row(&mate, 2)) < 0)
                    continue;
                inside++;
                assert_close(firn_matrix_difference(&mate, &folded), 0, 1e-12);
            }
            assert_int_equal(1, inside);
        }
        firn_symmetry_free(group);
    }
}

static double plain_distance_deg(const firn_symmetry *group, const firn_matrix *a,
                                 const firn_matrix *b)
{
    double least = INFINITY;
    for (int g = 0; g < group->order; g++) {
        firn_matrix mate = firn_matrix_product(b, &group->operators[g]);
        double sum = 0;
        for (int row = 0; row < 3; row++)
            sum += acos(firn_vector_dot(firn_matrix_row(a, row), firn_matrix_row(&mate, row)));
        least = fmin(least, sum / 3 / FIRN_RAD_PER_DEG);
    }
    return least;
}

static void distances_are_the_least_over_the_group(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 3};
    for (int i = 0; i < COUNT_OF(GROUPS); i++) {
        firn_symmetry *group = group_named(GROUPS[i].name);
        for (int n = 0; n < 500; n++) {
            firn_matrix a = firn_euler_to_matrix(random_angles(&draws));
            firn_matrix b = firn_euler_to_matrix(random_angles(&draws));
            assert_close(firn_orientation_distance_deg(group, &a, &b),
                         plain_distance_deg(group, &a, &b), 1e-8);
            firn_matrix mate = firn_matrix_product(&a, &group->operators[n % group->order]);
            assert_close(firn_orientation_distance_deg(group, &a, &mate), 0, 1e-10);
        }
        firn_symmetry_free(group);
    }
}

static void a_turn_in_the_plane_moves_two_rows_of_three(void **state)
{
    (void)state;
    firn_symmetry *group = group_named("C1");
    firn_matrix a = firn_euler_to_matrix((firn_euler){30, 50, 70});
    firn_matrix b = firn_euler_to_matrix((firn_euler){30, 50, 82});
    assert_close(firn_orientation_distance_deg(group, &a, &b), 8, 1e-10);
    firn_symmetry_free(group);
}

static void other_names_are_refused_with_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "not a point group"},
        {"C", "not a point group"},
        {"C0", "not a point group"},
        {"C-3", "not a point group"},
        {"D7x", "'D7x'"},
        {"C99999999999999999999", "from 1 to 1000"},
        {"T2", "not a point group"},
        {"I5", "not a point group"},
        {"S3", "not a point group"},
        {"I5h", "not a point group"},
        {"Ov", "not a point group"},
        {"absent.sym", "no such file"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        firn_symmetry *group = NULL;
        firn_error err;
        assert_fails(firn_symmetry_create(cases[i][0], &group, &err), &err, cases[i][1]);
        assert_null(group);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_are_closed_and_hold_their_generators),
        cmocka_unit_test(each_view_has_one_mate_in_the_asymmetric_unit),
        cmocka_unit_test(distances_are_the_least_over_the_group),
        cmocka_unit_test(a_turn_in_the_plane_moves_two_rows_of_three),
        cmocka_unit_test(other_names_are_refused_with_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
