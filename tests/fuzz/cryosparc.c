/* cryoSPARC files, alone and as their own passthrough. */
#include "tools/tables/cryosparc.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *path = firn_fuzz_file(bytes, size), *const paths[] = {path, path};
    for (int count = 1; count <= 2; count++) {
        firn_error err;
        firn_star *star = NULL;
        if (firn_cryosparc_read(paths, count, (firn_cryosparc_options){.upside_down = count == 2},
                                &star, &err) != FIRN_OK)
            firn_fuzz_expect_named(path, &err);
        else if (count == 1)
            firn_star_free(firn_fuzz_write_and_read(star));
        firn_star_free(star);
    }
    return 0;
}
