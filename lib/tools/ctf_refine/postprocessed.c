#include "tools/ctf_refine/postprocessed.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "io/stack.h"
#include "star/star.h"
#include "volume/mask_file.h"

/* The user's path, or else the one under a label. The caller frees *path, which stays NULL if there
 * is neither. */
static firn_status find_path(const firn_postprocessed_source *source, const firn_star *star,
                             const char *given, const char *label, char **path, firn_error *err)
{
    if (given)
        return firn_format(path, err, "%s", given);
    const firn_table *general = firn_star_find(star, "general");
    const char *const *names =
        general && firn_table_row_count(general) > 0 ? firn_table_texts(general, label) : NULL;
    if (!names || names[0][0] == '\0' || strcmp(names[0], "None") == 0)
        return FIRN_OK;
    bool beside_star = false;
    firn_status status = firn_locate_file(names[0], source->star_path, path, &beside_star, err);
    if (status != FIRN_OK)
        firn_error_context(err, "%s of '%s'", label, source->star_path);
    else if (beside_star)
        firn_log_note("'%s' was found from the STAR file's folder", *path);
    return status;
}

static firn_status read_halves(const firn_postprocessed_source *source, const firn_star *star,
                               char **paths, firn_postprocessed *out, firn_error *err)
{
    static const char *const labels[] = {"rlnUnfilteredMapHalf1", "rlnUnfilteredMapHalf2"};
    for (int h = 0; h < 2; h++) {
        FIRN_TRY(find_path(source, star, source->half_paths[h], labels[h], &paths[h], err));
        if (!paths[h])
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s' has no %s in data_general; give the STAR file of a "
                             "post-processing job, or --m1 and --m2",
                             source->star_path, labels[h]);
        FIRN_TRY(firn_mrc_read_map(paths[h], false, &out->halves[h], err));
    }
    const firn_mrc *first = &out->halves[0], *second = &out->halves[1];
    bool given = source->pixel_angstrom > 0;
    if (first->nx != second->nx ||
        (!given && fabs(first->pixel_angstrom - second->pixel_angstrom) > 1e-3))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has box %d at %g A a pixel, but '%s' has box %d at %g A", paths[0],
                         first->nx, first->pixel_angstrom, paths[1], second->nx,
                         second->pixel_angstrom);
    out->pixel_angstrom = given ? source->pixel_angstrom : first->pixel_angstrom;
    if (!(out->pixel_angstrom > 0))
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has no pixel size; give --angpix_ref",
                         paths[0]);
    return FIRN_OK;
}

static firn_status read_fsc(const char *path, const firn_star *star, firn_postprocessed *out,
                            firn_error *err)
{
    const firn_table *table = firn_star_find(star, "fsc");
    const int64_t *shells = table ? firn_table_integers(table, "rlnSpectralIndex") : NULL;
    const double *fsc =
        table ? firn_table_reals(table, "rlnFourierShellCorrelationCorrected") : NULL;
    if (!shells || !fsc)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has no data_fsc with rlnSpectralIndex and "
                         "rlnFourierShellCorrelationCorrected; give the STAR file of a "
                         "post-processing job with a mask",
                         path);
    int count = out->halves[0].nx / 2 + 1;
    if (firn_table_row_count(table) != count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has an FSC of %" PRId64 " shells, but the half maps' box of %d has "
                         "%d; post-process these maps",
                         path, firn_table_row_count(table), out->halves[0].nx, count);
    FIRN_TRY(FIRN_ALLOCATE(out->fsc, count, err));
    for (int j = 0; j < count; j++) {
        if (shells[j] != j)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s' line %" PRId64 ": rlnSpectralIndex is %" PRId64 ", not %d", path,
                             firn_table_line(table, j), shells[j], j);
        out->fsc[j] = isfinite(fsc[j]) ? fmin(fsc[j], 1) : 0;
    }
    return FIRN_OK;
}

static firn_status read_named(const firn_postprocessed_source *source, const firn_star *star,
                              char *paths[3], firn_postprocessed *out, firn_error *err)
{
    FIRN_TRY(read_halves(source, star, paths, out, err));
    FIRN_TRY(read_fsc(source->star_path, star, out, err));
    FIRN_TRY(find_path(source, star, source->mask_path, "rlnMaskName", &paths[2], err));
    if (!paths[2]) {
        firn_log_note("'%s' names no mask, so the half maps are used whole", source->star_path);
        return FIRN_OK;
    }
    firn_mask_target target = {.grid = {out->halves[0].nx, out->pixel_angstrom},
                               .alias_pixel_angstrom = out->halves[0].pixel_angstrom,
                               .map_path = paths[0],
                               .origin = out->halves[0].origin,
                               .pixel_option = source->pixel_angstrom > 0 ? NULL : "--angpix_ref"};
    return firn_mask_read(paths[2], target, &out->mask, NULL, err);
}

firn_status firn_postprocessed_read(const firn_postprocessed_source *source,
                                    firn_postprocessed *out, firn_error *err)
{
    firn_star *star = NULL;
    char *paths[3] = {NULL};
    FIRN_TRY(firn_star_read(source->star_path, &star, err));
    firn_status status = read_named(source, star, paths, out, err);
    for (int i = 0; i < 3; i++)
        free(paths[i]);
    firn_star_free(star);
    return status;
}

void firn_postprocessed_release(firn_postprocessed *maps)
{
    firn_mrc_free(&maps->halves[0]);
    firn_mrc_free(&maps->halves[1]);
    free(maps->mask);
    free(maps->fsc);
    *maps = (firn_postprocessed){0};
}
