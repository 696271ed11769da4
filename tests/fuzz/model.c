/* Atomic models: PDB and mmCIF files. */
#include <math.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"
#include "tools/simulate/atoms.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *path = firn_fuzz_file(bytes, size);
    firn_error err;
    firn_cloud cloud = {0};
    if (firn_cloud_read(path, &cloud, &err) == FIRN_OK) {
        firn_vector centre = firn_cloud_centre(&cloud);
        firn_fuzz_expect(isfinite(centre.x + centre.y + centre.z) &&
                             isfinite(firn_cloud_radius_angstrom(&cloud, centre)),
                         "a model has a centre and a radius", path);
    } else {
        firn_fuzz_expect_named(path, &err);
    }
    free(cloud.atoms);
    return 0;
}
