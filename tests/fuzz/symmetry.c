/* Files of a point group's generators. */
#include "geometry/symmetry.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *path = firn_fuzz_file(bytes, size);
    firn_error err;
    firn_symmetry *group = NULL;
    if (firn_symmetry_create(path, &group, &err) != FIRN_OK) {
        firn_fuzz_expect_named(path, &err);
        return 0;
    }
    for (int i = 0; i < group->full_order; i++) {
        firn_matrix back = firn_matrix_transpose(&group->operators[i]);
        firn_matrix product = firn_matrix_product(&back, &group->operators[i]);
        firn_fuzz_expect(firn_matrix_difference(&product, &group->operators[0]) < 1e-9,
                         "operators are orthogonal", path);
    }
    firn_matrix view = firn_euler_to_matrix((firn_euler){-130, 112, 7});
    view = firn_symmetry_fold(group, &view);
    firn_fuzz_expect(firn_symmetry_depth(group, firn_matrix_row(&view, 2)) > -0.1,
                     "a view has a mate in the asymmetric unit", path);
    firn_symmetry_free(group);
    return 0;
}
