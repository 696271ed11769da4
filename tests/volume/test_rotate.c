#include "geometry/symmetry.h"
#include "tests/volume/blob.h"
#include "volume/rotate.h"

enum { BOX = 24, COUNT = BOX * BOX * BOX };

static void a_feature_moves_against_the_matrix(void **state)
{
    (void)state;
    firn_matrix a = firn_euler_to_matrix((firn_euler){20, 50, -70});
    firn_matrix back = firn_matrix_transpose(&a);
    firn_vector to = firn_matrix_apply(&a, (firn_vector){3, -2, 1});
    float *map = make_blob(BOX, 2.5, 4, -2, 0.5), *expected = make_blob(BOX, 2.5, to.x, to.y, to.z);
    float out[COUNT];
    for (int z = 0; z < BOX; z++)
        firn_map_symmetrise_section(map, BOX, &back, 1, (firn_vector){1, 0, -0.5}, z, out);
    /* Trilinear interpolation lowers a peak by at most 3 / (8 sigma^2). */
    assert_true(largest_difference(out, expected, COUNT) < 0.06);
    free(map);
    free(expected);
}

static void a_symmetric_map_stays_up_to_the_faces(void **state)
{
    (void)state;
    enum { ODD = 11 };
    float *map = make_blob(ODD, 6, 0, 0, 0), out[ODD * ODD * ODD];
    firn_symmetry *group = NULL;
    firn_error err;
    assert_ok(firn_symmetry_create("O", &group, &err), &err);
    for (int z = 0; z < ODD; z++)
        firn_map_symmetrise_section(map, ODD, group->operators, group->order, (firn_vector){0}, z,
                                    out);
    assert_true(largest_difference(out, map, ODD * ODD * ODD) < 1e-5);
    firn_symmetry_free(group);
    free(map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_feature_moves_against_the_matrix),
        cmocka_unit_test(a_symmetric_map_stays_up_to_the_faces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
