#include "tools/postprocess/mtf.h"

#include "star/star.h"

#define LEAST_TRANSFER 1e-10

static firn_status divide(const firn_table *table, double binning, firn_filter *filter,
                          firn_error *err)
{
    int64_t count = table ? firn_table_row_count(table) : 0;
    const double *frequencies = table ? firn_table_reals(table, "rlnResolutionInversePixel") : NULL;
    const double *values = table ? firn_table_reals(table, "rlnMtfValue") : NULL;
    if (!frequencies || !values)
        return firn_fail(err, FIRN_BAD_INPUT, "the first block has no column %s",
                         frequencies ? "rlnMtfValue" : "rlnResolutionInversePixel");
    if (count < 2)
        return firn_fail(err, FIRN_BAD_INPUT, "the curve needs at least two rows");
    for (int64_t i = 1; i < count; i++)
        if (frequencies[i] <= frequencies[i - 1])
            return firn_fail(err, FIRN_BAD_INPUT,
                             "line %lld: rlnResolutionInversePixel must rise from row to row",
                             (long long)firn_table_line(table, i));
    int box = filter->box_px;
    int64_t row = 0;
    for (int squared = 0; squared < filter->count && 4 * squared < box * box; squared++) {
        double frequency = sqrt(squared) / box / binning;
        while (row < count - 2 && frequencies[row + 1] < frequency)
            row++;
        double share = (frequency - frequencies[row]) / (frequencies[row + 1] - frequencies[row]);
        double value = values[row] + fmin(fmax(share, 0), 1) * (values[row + 1] - values[row]);
        if (value < LEAST_TRANSFER)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "line %lld: rlnMtfValue must be positive up to the map's Nyquist "
                             "frequency; check --mtf_angpix",
                             (long long)firn_table_line(table, row + (share > 0)));
        filter->gains[squared] /= (float)value;
    }
    return FIRN_OK;
}

firn_status firn_mtf_divide(const char *path, double binning, firn_filter *filter, firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(firn_star_read_curve(path, &star, err));
    const firn_table *table = firn_star_block_count(star) > 0 ? firn_star_block(star, 0) : NULL;
    firn_status status = divide(table, binning, filter, err);
    if (status != FIRN_OK)
        firn_error_context(err, "--mtf '%s'", path);
    firn_star_free(star);
    return status;
}
