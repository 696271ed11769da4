#include "tools/postprocess/job.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "io/host_memory.h"
#include "io/tomography/optimisation_set.h"
#include "star/star.h"
#include "tools/common/names.h"
#include "volume/filter.h"
#include "volume/map_file.h"
#include "volume/mask_file.h"

enum { SMALLEST_BOX = 4 };

#define LARGEST_GAIN 1e25f

/* Independent halves would need 500 times as much signal as noise for this, up to Nyquist. */
#define COPY_FSC 0.998

enum { GLOBAL = 1, LOCAL = 2, MASKED = 4, HALVES = 8, AUTO_MASKED = 16, WITH_SET = 32 };

static const struct {
    const char *name; /* follows the root, or its folder if that is said */
    int needs;
    bool in_folder;
} outputs[FIRN_POST_OUTPUT_COUNT] = {
    [FIRN_POST_MAP] = {".mrc", GLOBAL, false},
    [FIRN_POST_MASKED_MAP] = {"_masked.mrc", GLOBAL | MASKED, false},
    [FIRN_POST_AUTO_MASK] = {"_automask.mrc", AUTO_MASKED, false},
    [FIRN_POST_HALF1] = {"_half1.mrc", GLOBAL | HALVES, false},
    [FIRN_POST_HALF2] = {"_half2.mrc", GLOBAL | HALVES, false},
    [FIRN_POST_MASKED_HALF1] = {"_half1_masked.mrc", GLOBAL | HALVES | MASKED, false},
    [FIRN_POST_MASKED_HALF2] = {"_half2_masked.mrc", GLOBAL | HALVES | MASKED, false},
    [FIRN_POST_STAR] = {".star", GLOBAL, false},
    [FIRN_POST_SET] = {"_optimisation_set.star", GLOBAL | WITH_SET, false},
    [FIRN_POST_FSC_XML] = {"_fsc.xml", GLOBAL, false},
    [FIRN_POST_FSC_TEXT] = {"_fsc.dat", GLOBAL, false},
    [FIRN_POST_FSC_PLOT] = {"_fsc.eps", GLOBAL, false},
    [FIRN_POST_GUINIER_PLOT] = {"_guinier.eps", GLOBAL, false},
    [FIRN_POST_LOGFILE] = {"logfile.pdf", GLOBAL, true},
    [FIRN_POST_LOCAL_RESOLUTION] = {"_locres.mrc", LOCAL, false},
    [FIRN_POST_LOCAL_MAP] = {"_locres_filtered.mrc", LOCAL, false},
    [FIRN_POST_LOCAL_CURVES] = {"_locres_fscs.star", LOCAL, false},
    [FIRN_POST_HISTOGRAM_PLOT] = {"_histogram.eps", LOCAL | MASKED, false},
    [FIRN_POST_HISTOGRAM_PDF] = {"histogram.pdf", LOCAL | MASKED, true},
};

/* Exchanges half1 and half2 in the file's own name; false if that has neither. */
static bool exchange_halves(char *path)
{
    bool found = false;
    for (char *word = path + firn_path_folder_length(path); (word = strstr(word, "half")); word++) {
        if (word[4] == '1' || word[4] == '2') {
            word[4] = word[4] == '1' ? '2' : '1';
            found = true;
        }
    }
    return found;
}

/* Those that the set names, or else those that a refinement or reconstruction left beside it. */
static firn_status find_halves(firn_post_job *job, const char **first, const char **second,
                               firn_error *err)
{
    static const char *const endings[] = {"half1_class001_unfil.mrc", "half1.mrc"};
    const char *set_path = job->settings->set_path;
    *first = firn_optimisation_set_entry(job->set, "rlnTomoReferenceMap1File");
    if (*first && !*second)
        *second = firn_optimisation_set_entry(job->set, "rlnTomoReferenceMap2File");
    int length = (int)strlen(set_path) - (int)strlen("optimisation_set.star");
    for (int i = 0; i < 2 && !*first && firn_ends_with(set_path, "optimisation_set.star"); i++) {
        char *path = NULL;
        FIRN_TRY(firn_pool_format(&job->pool, &path, err, "%.*s%s", length, set_path, endings[i]));
        *first = firn_file_exists(path) ? path : NULL;
    }
    return *first ? FIRN_OK
                  : firn_fail(err, FIRN_BAD_INPUT,
                              "'%s' has no rlnTomoReferenceMap1File, and no half maps lie beside "
                              "it; give one with --i",
                              set_path);
}

firn_status firn_post_name_files(firn_post_job *job, firn_error *err)
{
    const firn_postprocess_settings *s = job->settings;
    const char *first = s->half_paths[0], *second = s->half_paths[1], *root = s->output_root;
    if (s->set_path)
        FIRN_TRY(firn_optimisation_set_read(s->set_path, &job->set, err));
    if (!first && s->set_path)
        FIRN_TRY(find_halves(job, &first, &second, err));
    if (!first)
        return firn_fail(err, FIRN_BAD_INPUT, "--i is required, unless --ios names the half maps");
    FIRN_TRY(firn_pool_format(&job->pool, &job->half_paths[0], err, "%s", first));
    FIRN_TRY(firn_pool_format(&job->pool, &job->half_paths[1], err, "%s", second ? second : first));
    if (!second && !exchange_halves(job->half_paths[1]))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the name of '%s' holds neither half1 nor half2; give the other half map "
                         "with --i2",
                         first);
    int has = (s->local.enabled ? LOCAL : GLOBAL) | (s->mask_path ? MASKED : 0) |
              (job->set ? WITH_SET : 0) | (s->writes_halves ? HALVES : 0) |
              (s->auto_mask.enabled ? MASKED | AUTO_MASKED : 0);
    for (int i = 0; i < FIRN_POST_OUTPUT_COUNT; i++) {
        size_t length = outputs[i].in_folder ? firn_path_folder_length(root) : strlen(root);
        if ((outputs[i].needs & ~has) == 0)
            FIRN_TRY(firn_pool_format(&job->pool, &job->paths[i], err, "%.*s%s", (int)length, root,
                                      outputs[i].name));
    }
    job->mask_path = s->auto_mask.enabled ? job->paths[FIRN_POST_AUTO_MASK] : s->mask_path;
    return FIRN_OK;
}

firn_status firn_post_check_outputs(const firn_post_job *job, firn_error *err)
{
    const char *const inputs[] = {job->half_paths[0], job->half_paths[1], job->settings->mask_path,
                                  job->settings->mtf_path, job->settings->set_path};
    for (int i = 0; i < FIRN_POST_OUTPUT_COUNT; i++)
        if (job->paths[i])
            FIRN_TRY(firn_output_prepare(job->paths[i], inputs, 5, err));
    return FIRN_OK;
}

/* Leaves their values to the job. */
static firn_status read_halves(firn_post_job *job, firn_mrc maps[2], firn_error *err)
{
    char *const *paths = job->half_paths;
    for (int h = 0; h < 2; h++) {
        FIRN_TRY(firn_mrc_read_map(paths[h], false, &maps[h], err));
        job->halves[h] = maps[h].values;
        FIRN_TRY(firn_host_memory_check_maps("holding two half maps and their transforms", 4,
                                             maps[h].nx, err));
    }
    if (maps[0].nx < SMALLEST_BOX)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has box %d, which is too small", paths[0],
                         maps[0].nx);
    return firn_halves_check((const char *const[2]){paths[0], paths[1]}, maps,
                             job->settings->pixel_angstrom <= 0, err);
}

/* The forms of RELION and Doppio send --angpix 1 unless it is changed, and no calibration moves a
 * pixel size by a tenth. */
static double given_pixel_angstrom(const firn_post_job *job, double header_angstrom)
{
    double given = job->settings->pixel_angstrom;
    if (given != 1 || firn_pixel_is_placeholder(header_angstrom) || fabs(header_angstrom - 1) < 0.1)
        return given;
    firn_log_warning("--angpix 1 is a form's default, so the %g A in the header of '%s' is used "
                     "instead; if 1 A is meant, give --angpix 1.0001",
                     header_angstrom, job->half_paths[0]);
    return header_angstrom;
}

/* ---- Undoing the modulation transfer function of a detector ---- */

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

/* Divides the filter, below the map's Nyquist frequency, by the curve in the first block of a STAR
 * file. The curve is interpolated linearly, and keeps its value beyond either end. binning is the
 * map's pixel size over the detector's. */
static firn_status divide_by_mtf(const char *path, double binning, firn_filter *filter,
                                 firn_error *err)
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

/* ---- The steps ---- */

firn_status firn_post_read(firn_post_job *job, bool wants_mask, firn_error *err)
{
    const firn_postprocess_settings *s = job->settings;
    firn_mrc maps[2];
    FIRN_TRY(read_halves(job, maps, err));
    job->grid.box_px = maps[0].nx;
    FIRN_TRY(firn_choose_pixel_size(job->half_paths[0], &maps[0],
                                    given_pixel_angstrom(job, maps[0].pixel_angstrom),
                                    "post-processing", &job->grid.pixel_angstrom, err));
    double pixel = job->grid.pixel_angstrom;
    firn_log_line(" Half maps: %s and %s, box %d at %g A a pixel", job->half_paths[0],
                  job->half_paths[1], job->grid.box_px, pixel);
    job->origin = maps[0].origin;
    firn_map_frame first = firn_cube_frame(job->grid.box_px, pixel, maps[0].origin);
    firn_map_frame second = firn_cube_frame(job->grid.box_px, pixel, maps[1].origin);
    firn_origin_compare(job->half_paths[1], &second, job->half_paths[0], &first);
    firn_mask_target target = {.grid = job->grid,
                               .alias_pixel_angstrom = maps[0].pixel_angstrom,
                               .map_path = job->half_paths[0],
                               .origin = job->origin,
                               .pixel_option = s->pixel_angstrom > 0 ? NULL : "--angpix"};
    if (wants_mask && s->mask_path)
        FIRN_TRY(firn_mask_read(s->mask_path, target, &job->mask, NULL, err));
    FIRN_TRY(firn_filter_start(job->grid.box_px, 3, &job->filter, err));
    if (!s->mtf_path)
        return FIRN_OK;
    if (s->mtf_pixel_angstrom <= 0)
        firn_log_note("without --mtf_angpix, the detector's pixel size is taken to be the map's");
    double binning = s->mtf_pixel_angstrom > 0 ? pixel / s->mtf_pixel_angstrom : 1;
    return divide_by_mtf(s->mtf_path, binning, &job->filter, err);
}

firn_status firn_post_check_halves(const firn_post_job *job, const double *fsc, firn_error *err)
{
    int last = firn_curve_last_shell(job->grid.box_px, fsc);
    bool copies = true; /* one may have been scaled or sharpened, which cuts the last shell */
    for (int j = 1; j < job->grid.box_px / 2; j++)
        copies &= fsc[j] > COPY_FSC;
    if (job->settings->trusts_halves || (last > 0 && !copies))
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s' and '%s' %s, so no resolution can be measured; give the two unfiltered "
                     "half maps of one refinement, or --trust_half_maps",
                     job->half_paths[0], job->half_paths[1],
                     copies ? "are copies of one map: their FSC is 1 in every shell"
                            : "are unrelated: their FSC is below 0.143 from the first shell on");
}

firn_status firn_post_end_stage(firn_post_job *job, const char *name, firn_error *err)
{
    job->stages[job->stage_count++] = (firn_stage_time){name, firn_clock_lap(&job->stage_start_s)};
    return firn_pipeline_check_stop(err);
}

firn_status firn_post_random_shell(const firn_post_job *job, const char *option, double angstrom,
                                   int *shell, firn_error *err)
{
    double side = job->grid.box_px * job->grid.pixel_angstrom;
    if (angstrom > side)
        return firn_fail(err, FIRN_BAD_INPUT, "--%s %g is more than the box, which spans %g A",
                         option, angstrom, side);
    *shell = (int)fmin(side / angstrom, job->grid.box_px);
    return FIRN_OK;
}

firn_status firn_post_check_filter(const firn_post_job *job, double b_angstrom2, firn_error *err)
{
    for (int squared = 0; squared < job->filter.count; squared++)
        if (!(job->filter.gains[squared] < LARGEST_GAIN))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "a B-factor of %g A^2 makes the map overflow at %.2f A; give an "
                             "--adhoc_bfac nearer to zero",
                             b_angstrom2, firn_shell_angstrom(job->grid, sqrt(squared)));
    return FIRN_OK;
}

firn_status firn_post_mean(const firn_post_job *job, float **mean, firn_error *err)
{
    int64_t count = firn_cube(job->grid.box_px);
    FIRN_TRY(FIRN_ALLOCATE(*mean, count, err));
    float *values = *mean;
#pragma omp parallel for simd
    for (int64_t i = 0; i < count; i++)
        values[i] = (job->halves[0][i] + job->halves[1][i]) / 2;
    return FIRN_OK;
}

firn_status firn_post_write_map(const firn_post_job *job, firn_post_output output,
                                const float *values, firn_error *err)
{
    FIRN_TRY(firn_mrc_write_map_at(job->paths[output], values, job->grid.box_px,
                                   job->grid.pixel_angstrom, job->origin, err));
    firn_log_line(" Wrote %s", job->paths[output]);
    return FIRN_OK;
}

firn_status firn_post_start_star(const firn_post_job *job, firn_star **out, firn_error *err)
{
    FIRN_TRY(firn_star_create(out, err));
    firn_text command = {0};
    for (int i = 1; i < job->settings->common.argc; i++) {
        firn_text_append(&command, " ", i > 1);
        firn_text_append_shell_word(&command, job->settings->common.argv[i]);
    }
    firn_star_add_comment(*out, "firn_postprocess; version %s\n%s", FIRN_VERSION,
                          firn_text_string(&command));
    firn_status status = firn_text_check(&command, err);
    firn_text_free(&command);
    return status;
}

void firn_post_release(firn_post_job *job)
{
    free(job->halves[0]);
    free(job->halves[1]);
    free(job->mask);
    free(job->map);
    free(job->local_resolution);
    firn_filter_release(&job->filter);
    firn_pool_release(&job->pool);
    firn_star_free(job->star);
    firn_star_free(job->set);
}
