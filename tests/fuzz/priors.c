/* The STAR files of --local_symmetry and --tau, and the spectra from an external program. */
#include "io/spectrum_file.h"
#include "methods/regularisers/local_operators.h"
#include "tests/fuzz/fuzz.h"

static void read_operators(const char *path)
{
    firn_error err;
    firn_local_groups groups = {0};
    firn_status status = firn_local_groups_read(path, &groups, &err);
    if (status != FIRN_OK)
        firn_fuzz_expect_named(path, &err);
    for (int i = 0; status == FIRN_OK && i < groups.count; i++) {
        const firn_local_group *group = &groups.groups[i];
        const firn_local_operator *last = &group->operators[group->count - 1];
        firn_fuzz_expect(group->count > 1 && isfinite(last->turn.m[0][0] + last->shift_angstrom.z),
                         "a mask has a finite operator", group->mask_path);
    }
    firn_local_groups_release(&groups);
}

static void read_spectrum(const char *path)
{
    enum { SHELLS = 9 };
    static const char *const labels[] = {"rlnReferenceTau2", "rlnFourierShellCorrelation", NULL};
    firn_error err;
    double values[SHELLS];
    int found = 0;
    firn_status status = firn_spectrum_read(path, labels, SHELLS, values, &found, &err);
    if (status != FIRN_OK)
        firn_fuzz_expect_named(path, &err);
    for (int j = 0; status == FIRN_OK && j < SHELLS; j++)
        firn_fuzz_expect(!isinf(values[j]) && !(found == 0 && values[j] < 0),
                         "a spectrum is finite, and a variance not negative", path);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *path = firn_fuzz_file(bytes, size);
    read_operators(path);
    read_spectrum(path);
    return 0;
}
