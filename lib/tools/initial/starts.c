#include "tools/initial/starts.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/sort.h"
#include "io/mrc.h"
#include "volume/alignment/fit.h"
#include "volume/alignment/radial.h"
#include "volume/correlation.h"
#include "volume/cube.h"

void firn_starts_release(firn_starts *all)
{
    for (int i = 0; i < all->count; i++) {
        free(all->starts[i].map);
        free(all->starts[i].aligned);
    }
    all->count = 0;
}

static firn_status read_mean(const char *root, const char *ending, const char *block,
                             const char *label, double *mean, firn_error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", root, ending);
    firn_star *star = NULL;
    firn_table *table = NULL;
    FIRN_TRY(firn_star_read(path, &star, err));
    firn_status status = firn_star_require(star, block, &table, err);
    int64_t count = status == FIRN_OK ? firn_table_row_count(table) : 0;
    *mean = 0;
    for (int64_t row = 0; status == FIRN_OK && row < count; row++) {
        double value = 0;
        status = firn_table_get_real(table, label, row, &value, err);
        *mean += value / (double)count;
    }
    if (status != FIRN_OK)
        firn_error_context(err, "'%s'", path);
    firn_star_free(star);
    return status;
}

firn_status firn_starts_add(firn_starts *all, int number, bool has_symmetry, const char *root,
                            firn_error *err)
{
    firn_start start = {.number = number, .has_symmetry = has_symmetry};
    FIRN_TRY(read_mean(root, "_data.star", "particles", "rlnLogLikeliContribution",
                       &start.log_likelihood, err));
    FIRN_TRY(read_mean(root, "_model.star", "model_general", "rlnCurrentResolution",
                       &start.resolution_angstrom, err));
    char path[PATH_MAX];
    firn_mrc file;
    snprintf(path, sizeof path, "%s_class001.mrc", root);
    FIRN_TRY(firn_mrc_read_map(path, false, &file, err));
    start.map = file.values;
    all->starts[all->count++] = start;
    if (all->count > 1 && file.nx != all->grid.box_px)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has another box than the other starts", path);
    all->grid = (firn_map_grid){file.nx, file.pixel_angstrom};
    return FIRN_OK;
}

/* ---- Agreement ---- */

typedef struct {
    firn_correlator *correlator;
    float *features[2]; /* of the best start, and of another */
    double *fsc;
} comparison;

static firn_status take_features(const firn_starts *all, const float *map, float *features,
                                 firn_error *err)
{
    int box_px = all->grid.box_px;
    double radius_px = 0;
    firn_vector centre_px = firn_map_centre_of_mass(all->starts[0].map, box_px, &radius_px);
    double reach_px = fmin(all->diameter_angstrom / (2 * all->grid.pixel_angstrom),
                           firn_map_reach_px(box_px, centre_px));
    return firn_map_features(map, box_px, centre_px, reach_px, features, err);
}

/* Coarser shells are alike in any two maps of one outline. */
static double mean_in_band(const firn_starts *all, const double *fsc)
{
    double diameters = all->grid.box_px * all->grid.pixel_angstrom / all->diameter_angstrom;
    int last = (int)fmin(round(12 * diameters), all->grid.box_px / 2 - 1);
    int first = (int)fmin(round(4 * diameters), last / 2);
    double sum = 0;
    for (int j = first; j <= last; j++)
        sum += fsc[j];
    return sum / (last - first + 1);
}

static firn_status compare(const firn_starts *all, const comparison *tools, firn_start *start,
                           firn_error *err)
{
    const firn_start *best = &all->starts[0];
    firn_fit fit = {.motion.matrix = firn_euler_to_matrix((firn_euler){0})};
    if (start != best)
        FIRN_TRY(firn_fit_find(start->map, all->grid, best->map, all->grid, &(firn_fit_search){0},
                               &fit, err));
    free(start->aligned);
    FIRN_TRY(firn_map_move(start->map, all->grid, &fit.motion, all->grid, &start->aligned, err));
    FIRN_TRY(take_features(all, start->aligned, tools->features[1], err));
    FIRN_TRY(firn_correlate_maps(tools->correlator, (const float *const *)tools->features, NULL,
                                 all->grid.box_px / 2, tools->fsc, err));
    start->agreement = mean_in_band(all, tools->fsc);
    start->mirrored = fit.mirrored;
    start->compared_with = best->number;
    return FIRN_OK;
}

static firn_status compare_all(firn_starts *all, comparison *tools, firn_error *err)
{
    int box_px = all->grid.box_px;
    FIRN_TRY(firn_correlator_create(box_px, &tools->correlator, err));
    FIRN_TRY(FIRN_ALLOCATE(tools->fsc, box_px / 2 + 1, err));
    for (int i = 0; i < 2; i++)
        FIRN_TRY(FIRN_ALLOCATE(tools->features[i], firn_cube(box_px), err));
    FIRN_TRY(take_features(all, all->starts[0].map, tools->features[0], err));
    for (firn_start *start = all->starts; start < all->starts + all->count; start++)
        if (start->compared_with != all->starts[0].number)
            FIRN_TRY_IN(compare(all, tools, start, err), err, "aligning start %d", start->number);
    return FIRN_OK;
}

static int by_likelihood(const void *left, const void *right)
{
    const firn_start *a = left, *b = right;
    int order = FIRN_ORDER(b->log_likelihood, a->log_likelihood);
    return order != 0 ? order : a->number - b->number;
}

firn_status firn_starts_rank(firn_starts *all, firn_error *err)
{
    qsort(all->starts, (size_t)all->count, sizeof *all->starts, by_likelihood);
    comparison tools = {0};
    firn_status status = compare_all(all, &tools, err);
    firn_correlator_free(tools.correlator);
    free(tools.features[0]);
    free(tools.features[1]);
    free(tools.fsc);
    return status;
}

int firn_starts_count_agreeing(const firn_starts *all)
{
    int count = 0;
    for (int i = 1; i < all->count; i++)
        count += all->starts[i].agreement >= FIRN_LEAST_AGREEMENT;
    return count;
}

void firn_starts_tabulate(const firn_starts *all, firn_star *star)
{
    firn_table *general = firn_star_add_pairs(star, "starts_general");
    firn_table_put_integer(general, "firnAgreeingStarts", firn_starts_count_agreeing(all) + 1);
    firn_table_put_real(general, "firnMatch", all->match.whole);
    firn_table_put_real(general, "firnMatchOfFeatures", all->match.features);
    if (all->match_without_symmetry != 0)
        firn_table_put_real(general, "firnMatchWithoutSymmetry", all->match_without_symmetry);
    firn_table *table = firn_star_add_loop(star, "starts", all->count);
    for (int i = 0; i < all->count; i++) {
        const firn_start *start = &all->starts[i];
        firn_table_set_integer(table, "firnStart", i, start->number);
        firn_table_set_integer(table, "firnSearchHadSymmetry", i, start->has_symmetry);
        firn_table_set_real(table, "firnRelativeLogLikelihood", i,
                            start->log_likelihood - all->starts[0].log_likelihood);
        firn_table_set_real(table, "rlnEstimatedResolution", i, start->resolution_angstrom);
        firn_table_set_real(table, "firnAgreement", i, start->agreement);
        firn_table_set_integer(table, "firnIsMirrored", i, start->mirrored);
    }
}
