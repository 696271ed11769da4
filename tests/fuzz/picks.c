/* Files of picks under each extension, as particles, as segments and as the ends of tubes. */
#include <math.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tools/extract/coordinates.h"

static void check_table(const firn_table *table, const char *path)
{
    const double *x = firn_table_reals(table, "rlnCoordinateX");
    const double *y = firn_table_reals(table, "rlnCoordinateY");
    for (int64_t row = 0; row < firn_table_row_count(table); row++)
        firn_fuzz_expect(x && y && isfinite(x[row]) && isfinite(y[row]),
                         "each pick has finite coordinates", path);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const char *const names[] = {"picks.txt", "picks.box", "picks.cbox", "picks.star"};
    static const firn_filament_settings modes[] = {
        {0},
        {.enabled = true},
        {.enabled = true, .tubes = true},
        {.enabled = true,
         .tubes = true,
         .cut_into_segments = true,
         .rise_angstrom = 50,
         .unit_count = 4},
    };
    const char *file = firn_fuzz_file(bytes, size);
    for (size_t n = 0; n < sizeof names / sizeof *names; n++) {
        firn_fuzz_expect(symlink(file, names[n]) == 0, "the input can be named", names[n]);
        for (size_t m = 0; m < sizeof modes / sizeof *modes; m++) {
            firn_error err;
            firn_table *table = NULL;
            if (firn_coordinates_read(names[n], &modes[m], 1, &table, &err) == FIRN_OK)
                check_table(table, names[n]);
            else
                firn_fuzz_expect_named(names[n], &err);
            firn_table_free(table);
        }
        unlink(names[n]);
    }
    return 0;
}
