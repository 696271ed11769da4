#include "io/spectrum_file.h"

#include <inttypes.h>
#include <string.h>

#include "base/offenders.h"
#include "star/star.h"

static firn_status read_shells(const char *path, const firn_table *table, const char *label,
                               int shell_count, double *values, firn_error *err)
{
    const int64_t *shells = firn_table_integers(table, "rlnSpectralIndex");
    const double *column = firn_table_reals(table, label);
    bool is_variance = strcmp(label, "rlnReferenceTau2") == 0;
    FIRN_TRY(firn_table_require_finite(table, (const char *[]){label, NULL}, path, err));
    firn_offenders faults = {0};
    for (int j = 0; j < shell_count; j++)
        values[j] = NAN;
    for (int64_t row = 0; row < firn_table_row_count(table); row++) {
        int64_t line = firn_table_line(table, row), shell = shells[row];
        if (shell < 0 || shell >= shell_count)
            firn_offenders_add(&faults, "line %" PRId64 ": the job's shells are 0 to %d", line,
                               shell_count - 1);
        else if (!isnan(values[shell]))
            firn_offenders_add(&faults, "line %" PRId64 ": shell %" PRId64 " is listed twice", line,
                               shell);
        else if (is_variance && column[row] < 0)
            firn_offenders_add(&faults, "line %" PRId64 ": %s is negative", line, label);
        else
            values[shell] = column[row];
    }
    return firn_offenders_report(&faults, err, "'%s' is no spectrum for this job:", path);
}

firn_status firn_spectrum_read(const char *path, const char *const *labels, int shell_count,
                               double *values, int *found, firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(firn_star_read_start(path, 1, &star, err));
    const firn_table *table = firn_star_block_count(star) > 0 ? firn_star_block(star, 0) : NULL;
    bool has_shells =
        table && firn_table_has(table, "rlnSpectralIndex") && firn_table_row_count(table) > 0;
    for (*found = 0; has_shells && labels[*found] && !firn_table_has(table, labels[*found]);)
        ++*found;
    firn_status status =
        has_shells && labels[*found]
            ? read_shells(path, table, labels[*found], shell_count, values, err)
            : firn_fail(err, FIRN_BAD_INPUT,
                        "the first block of '%s' needs rows with rlnSpectralIndex and %s%s%s", path,
                        labels[0], labels[1] ? " or " : "", labels[1] ? labels[1] : "");
    firn_star_free(star);
    return status;
}
