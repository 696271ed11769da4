/* MRC files: whole, as a map, one section, as a stack of particles and as a micrograph, which
 * may also be a TIFF file. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/image_file.h"
#include "io/stack.h"
#include "tests/fuzz/fuzz.h"

static void read_file(const char *name, const char *path, bool as_map)
{
    firn_error err;
    firn_mrc mrc;
    if ((as_map ? firn_mrc_read_map(name, false, &mrc, &err) : firn_mrc_read(name, &mrc, &err))) {
        firn_fuzz_expect_named(path, &err);
        return;
    }
    firn_fuzz_expect(mrc.nx > 0 && mrc.ny > 0 && mrc.nz > 0, "sizes are positive", name);
    firn_fuzz_expect(isfinite(mrc.pixel_angstrom) && mrc.pixel_angstrom >= 0,
                     "the pixel size is a length", name);
    bool finite = true;
    for (int64_t i = 0; i < (int64_t)mrc.nx * mrc.ny * mrc.nz; i++)
        finite &= isfinite(mrc.values[i]) != 0;
    firn_fuzz_expect(finite || !as_map, "a map is finite", name);
    firn_mrc_free(&mrc);
}

/* Compressed sections may be of any size, so only small ones are read. */
static void read_last_section(const char *path)
{
    static float values[1 << 16];
    firn_error err;
    firn_mrc_layout layout;
    firn_image_file *file = NULL;
    firn_status status = firn_image_file_open(path, &layout, &file, &err);
    if (status == FIRN_OK &&
        (size_t)layout.nx * (size_t)layout.ny <= sizeof values / sizeof *values)
        status = firn_image_file_read(file, layout.nz - 1, 1, values, &err);
    if (status != FIRN_OK)
        firn_fuzz_expect_named(path, &err);
    firn_image_file_close(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *path = firn_fuzz_file(bytes, size);
    char section[64];
    (void)snprintf(section, sizeof section, "2@%s:mrcs", path);
    read_file(path, path, false);
    read_file(path, path, true);
    read_file(section, path, false);
    read_last_section(path);

    firn_error err;
    firn_stack stack;
    if (firn_stack_inspect(path, "particles.star", &stack, &err) != FIRN_OK)
        firn_fuzz_expect_named(path, &err);
    free(stack.path);
    return 0;
}
