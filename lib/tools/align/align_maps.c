#include "base/log.h"
#include "base/pipeline.h"
#include "io/host_memory.h"
#include "tools/align/settings.h"
#include "tools/common/names.h"
#include "tools/postprocess/curves.h"
#include "tools/postprocess/files.h"
#include "volume/alignment/fit.h"
#include "volume/alignment/radial.h"
#include "volume/correlation.h"
#include "volume/mask_file.h"

/* Of the features. Unrelated maps of one size reach about 0.4 in their best fit. */
#define POOR_CORRELATION 0.5
#define LEAST_HAND_MARGIN 0.02

#define MAP_TO_MAP_FSC 0.5

typedef struct {
    const firn_align_maps_settings *settings;
    char *star_path;
    firn_mrc map, reference;
    float *mask, *aligned;
    firn_fit fit;
    double correlation, *fsc;
    firn_correlator *correlator;
    firn_star *star;
} job;

static firn_map_grid grid_of(const firn_mrc *map)
{
    return (firn_map_grid){map->nx, map->pixel_angstrom};
}

static firn_status read_map(const char *path, double given_angstrom, const char *option,
                            firn_mrc *map, firn_error *err)
{
    FIRN_TRY(firn_mrc_read_map(path, false, map, err));
    if (map->nx < FIRN_SMALLEST_ALIGNED_BOX)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has box %d, which is too small", path, map->nx);
    if (given_angstrom > 0)
        map->pixel_angstrom = given_angstrom;
    if (map->pixel_angstrom <= 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has no pixel size in its header; give %s", path,
                         option);
    return firn_host_memory_check_maps("aligning two maps", 6, map->nx, err);
}

/* A header that says 1 A is often one that nobody set. Nothing would fit at a wrong scale. */
static firn_status check_scale(const char *path, double given_angstrom, const char *option,
                               const firn_mrc *map, const firn_mrc *other, firn_error *err)
{
    if (given_angstrom > 0 || !firn_pixel_is_placeholder(map->pixel_angstrom) ||
        1.5 * map->nx > other->nx * other->pixel_angstrom)
        return FIRN_OK;
    if (firn_pixel_is_placeholder(other->pixel_angstrom))
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "the header of '%s' says 1 A a pixel, so it would span %d A and the other map "
                     "%g A; give its pixel size as %s",
                     path, map->nx, other->nx * other->pixel_angstrom, option);
}

static firn_status read_inputs(job *j, firn_error *err)
{
    const firn_align_maps_settings *s = j->settings;
    const char *const inputs[] = {s->map_path, s->reference_path, s->mask_path};
    FIRN_TRY(firn_format(&j->star_path, err, "%.*s_fit.star",
                         (int)firn_length_without_extension(s->output_path), s->output_path));
    FIRN_TRY(firn_output_prepare(s->output_path, inputs, 3, err));
    FIRN_TRY(firn_output_prepare(j->star_path, inputs, 3, err));
    double own = s->pixel_angstrom, other = s->reference_pixel_angstrom;
    FIRN_TRY(read_map(s->map_path, own, "--angpix", &j->map, err));
    FIRN_TRY(read_map(s->reference_path, other, "--ref_angpix", &j->reference, err));
    FIRN_TRY(check_scale(s->map_path, own, "--angpix", &j->map, &j->reference, err));
    FIRN_TRY(check_scale(s->reference_path, other, "--ref_angpix", &j->reference, &j->map, err));
    firn_mask_target target = {.grid = grid_of(&j->reference),
                               .map_path = s->reference_path,
                               .origin = j->reference.origin,
                               .pixel_option = other > 0 ? NULL : "--ref_angpix"};
    return s->mask_path ? firn_mask_read(s->mask_path, target, &j->mask, NULL, err) : FIRN_OK;
}

static firn_status align(job *j, firn_error *err)
{
    const firn_align_maps_settings *s = j->settings;
    firn_map_grid from = grid_of(&j->map), to = grid_of(&j->reference);
    firn_fit_search search = {.range = s->local ? FIRN_FIT_NEARBY : FIRN_FIT_TURNS_AND_SHIFTS,
                              .keeps_hand = s->keeps_hand,
                              .finest_angstrom = s->finest_angstrom};
    firn_status status =
        firn_fit_find(j->map.values, from, j->reference.values, to, &search, &j->fit, err);
    if (status == FIRN_BAD_INPUT)
        firn_error_context(err, "aligning '%s' with '%s'", s->map_path, s->reference_path);
    FIRN_TRY(status);
    FIRN_TRY(firn_map_move(j->map.values, from, &j->fit.motion, to, &j->aligned, err));
    firn_mrc_free(&j->map);

    const float *const maps[2] = {j->aligned, j->reference.values};
    j->correlation = firn_values_correlation(maps[0], maps[1], j->mask, firn_cube(to.box_px));
    FIRN_TRY(FIRN_ALLOCATE(j->fsc, to.box_px / 2 + 1, err));
    FIRN_TRY(firn_correlator_create(to.box_px, &j->correlator, err));
    /* Beyond a coarser map's Nyquist there are only the traces of interpolation. */
    double last = to.box_px * fmin(to.pixel_angstrom / from.pixel_angstrom, 1) / 2;
    return firn_correlate_maps(j->correlator, maps, j->mask, (int)(last + 1e-3), j->fsc, err);
}

static double agreement_angstrom(const job *j)
{
    int box = j->reference.nx;
    return firn_shell_angstrom(grid_of(&j->reference),
                               firn_curve_last_shell_above(box, j->fsc, MAP_TO_MAP_FSC));
}

static firn_euler angles_of(const firn_fit *fit)
{
    const firn_matrix *matrix = &fit->motion.matrix;
    firn_matrix rotation = fit->mirrored ? firn_matrix_mirrored(matrix) : *matrix;
    return firn_matrix_to_euler(&rotation);
}

static firn_status describe(job *j, firn_error *err)
{
    const firn_fit *fit = &j->fit;
    firn_euler angles = angles_of(fit);
    FIRN_TRY(firn_star_create(&j->star, err));
    firn_table *t = firn_star_add_pairs(j->star, "general");
    firn_table_put_text(t, "firnMovedMap", j->settings->map_path);
    firn_table_put_text(t, "rlnReferenceImage", j->settings->reference_path);
    firn_table_put_integer(t, "firnMirrored", fit->mirrored);
    firn_table_put_real(t, "rlnAngleRot", angles.rot_deg);
    firn_table_put_real(t, "rlnAngleTilt", angles.tilt_deg);
    firn_table_put_real(t, "rlnAnglePsi", angles.psi_deg);
    firn_table_put_real(t, "firnShiftXAngst", fit->motion.shift_angstrom.x);
    firn_table_put_real(t, "firnShiftYAngst", fit->motion.shift_angstrom.y);
    firn_table_put_real(t, "firnShiftZAngst", fit->motion.shift_angstrom.z);
    firn_table_put_real(t, "firnCorrelation", j->correlation);
    firn_table_put_real(t, "firnFeatureCorrelation", fit->correlation);
    if (!isnan(fit->other_hand_correlation))
        firn_table_put_real(t, "firnOtherHandFeatureCorrelation", fit->other_hand_correlation);
    firn_table_put_real(t, "firnAgreementResolution", agreement_angstrom(j));
    t = firn_curve_add_shells(grid_of(&j->reference), "fsc", j->star);
    for (int shell = 0; shell <= j->reference.nx / 2; shell++)
        firn_table_set_real(t, "rlnFourierShellCorrelation", shell, j->fsc[shell]);
    return firn_star_check(j->star, err);
}

static void log_fit(const job *j)
{
    const firn_fit *fit = &j->fit;
    firn_euler angles = angles_of(fit);
    firn_vector shift = fit->motion.shift_angstrom;
    firn_log_line(" Hand: %s", fit->mirrored ? "inverted, by the mirror x -> -x" : "kept");
    firn_log_line(" Rotation: ROT = %.2f TILT = %.2f PSI = %.2f", angles.rot_deg, angles.tilt_deg,
                  angles.psi_deg);
    firn_log_line(" Shift after it: x = %.2f, y = %.2f, z = %.2f A", shift.x, shift.y, shift.z);
    firn_log_line(" Correlation: %.3f", j->correlation);
    firn_log_line(" Correlation of the features to %.1f A, without the radial profile: %.3f",
                  fit->judged_angstrom, fit->correlation);
    if (!isnan(fit->other_hand_correlation))
        firn_log_line(" The same in the other hand: %.3f", fit->other_hand_correlation);
    firn_log_line(" The FSC stays above %g up to %.2f A", MAP_TO_MAP_FSC, agreement_angstrom(j));
    if (fit->correlation < POOR_CORRELATION)
        firn_log_warning("'%s' and '%s' are not alike: in the best fit, their features correlate "
                         "by only %.2f. Check the maps and their pixel sizes",
                         j->settings->map_path, j->settings->reference_path, fit->correlation);
    else if (fit->correlation - fit->other_hand_correlation < LEAST_HAND_MARGIN)
        firn_log_note("both hands fit about as well, so these maps do not tell the hand");
}

static firn_status run(job *j, firn_error *err)
{
    const char *path = j->settings->output_path;
    FIRN_TRY(read_inputs(j, err));
    FIRN_TRY(align(j, err));
    FIRN_TRY(describe(j, err));
    log_fit(j);
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(firn_mrc_write_map_at(path, j->aligned, j->reference.nx, j->reference.pixel_angstrom,
                                   j->reference.origin, err));
    FIRN_TRY(firn_star_write(j->star, j->star_path, err));
    firn_log_line(" Wrote %s and %s", path, j->star_path);
    return FIRN_OK;
}

static firn_status run_program(void *args, firn_error *err)
{
    job j = {.settings = args};
    firn_status status = run(&j, err);
    free(j.star_path);
    firn_mrc_free(&j.map);
    firn_mrc_free(&j.reference);
    free(j.mask);
    free(j.aligned);
    free(j.fsc);
    firn_correlator_free(j.correlator);
    firn_star_free(j.star);
    return status;
}

const firn_program firn_align_maps_program = {.run = run_program};
