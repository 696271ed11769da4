#include "tools/extract/cutter.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/pipeline.h"
#include "io/image_file.h"
#include "io/pixels.h"
#include "tools/common/names.h"
#include "tools/images/frame.h"

static bool needs_ctf(const firn_extract_settings *settings)
{
    return settings->premultiply || settings->phase_flip;
}

static bool needs_band(const firn_extract_settings *settings)
{
    return settings->helix.enabled && settings->finish.normalise;
}

static const double *filament_psi_deg(const firn_table *table)
{
    const double *priors = firn_table_reals(table, "rlnAnglePsiPrior");
    return priors ? priors : firn_table_reals(table, "rlnAnglePsi");
}

static double final_pixel_angstrom(const firn_picks *picks, const firn_plan *plan)
{
    return firn_finished_pixel(
        &picks->settings->finish, picks->settings->box_px,
        firn_micrograph_pixel_angstrom(&picks->micrographs, plan->micrograph));
}

static firn_status check_microscope(const firn_picks *picks, firn_error *err)
{
    static const struct {
        const char *label;
        double lowest, highest;
    } needed[] = {{"rlnVoltage", 1, 10000},
                  {"rlnSphericalAberration", -100, 100},
                  {"rlnAmplitudeContrast", 0, 1}};
    for (size_t c = 0; c < sizeof needed / sizeof *needed; c++) {
        const double *values = firn_table_reals(picks->optics, needed[c].label);
        for (int64_t g = 0; g < firn_table_row_count(picks->optics); g++)
            if (!values || values[g] < needed[c].lowest || values[g] > needed[c].highest)
                return firn_fail(err, FIRN_BAD_INPUT,
                                 "applying the CTF needs the column %s in data_optics, with values "
                                 "from %g to %g",
                                 needed[c].label, needed[c].lowest, needed[c].highest);
    }
    if (!picks->keeps_optics && (firn_table_has(picks->optics, "rlnEvenZernike") ||
                                 firn_table_has(picks->optics, "rlnMagMat00")))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "a CTF with rlnEvenZernike or rlnMagMat00 is applied only with "
                         "--reextract_data_star; remove those columns from the micrographs");
    return FIRN_OK;
}

firn_status firn_cutter_check(const firn_picks *picks, const firn_plan *plan, firn_error *err)
{
    const firn_extract_settings *settings = picks->settings;
    if (!plan->table || plan->is_empty)
        return FIRN_OK;
    if (needs_ctf(settings) && !firn_table_has(plan->table, "rlnDefocusU"))
        return firn_fail(err, FIRN_BAD_INPUT, "applying the CTF needs the column rlnDefocusU");
    if (needs_ctf(settings))
        FIRN_TRY(firn_table_require_finite(plan->table, firn_ctf_labels, NULL, err));
    if (!needs_band(settings) || plan->particle_count == 0)
        return FIRN_OK;
    FIRN_TRY(firn_table_require_finite(plan->table, (const char *[]){"rlnAnglePsiPrior", NULL},
                                       NULL, err));
    if (!filament_psi_deg(plan->table))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--norm with --helix needs the column rlnAnglePsiPrior or rlnAnglePsi");
    double width_angstrom =
        firn_finished_box(&settings->finish, settings->box_px) * final_pixel_angstrom(picks, plan);
    if (settings->helix.outer_diameter_angstrom >= width_angstrom)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helical_outer_diameter %g leaves no background in a box of %g A",
                         settings->helix.outer_diameter_angstrom, width_angstrom);
    return FIRN_OK;
}

firn_status firn_cutter_start(const firn_picks *picks, firn_cutter *cutter, firn_error *err)
{
    const firn_extract_settings *settings = picks->settings;
    int box = settings->box_px, wide = settings->ctf_box_px > 0 ? settings->ctf_box_px : box;
    *cutter = (firn_cutter){.picks = picks};
    FIRN_TRY(firn_finisher_start(&settings->finish, box, settings->helix.enabled, &cutter->finisher,
                                 err));
    FIRN_TRY(FIRN_TAKE(&cutter->pool, cutter->box, (int64_t)box * box, err));
    if (!needs_ctf(settings))
        return FIRN_OK;
    FIRN_TRY(check_microscope(picks, err));
    FIRN_TRY(FIRN_TAKE(&cutter->pool, cutter->wide_box, (int64_t)wide * wide, err));
    FIRN_TRY(FIRN_TAKE(&cutter->pool, cutter->ctf, (int64_t)wide * (wide / 2 + 1), err));
    FIRN_TRY(FIRN_TAKE(&cutter->pool, cutter->even_rad, (int64_t)wide * (wide / 2 + 1), err));
    return firn_fourier_create(wide, 2, &cutter->transform, err);
}

void firn_cutter_release(firn_cutter *cutter)
{
    firn_finisher_release(&cutter->finisher);
    firn_fourier_free(cutter->transform);
    free(cutter->micrograph);
    firn_pool_release(&cutter->pool);
    *cutter = (firn_cutter){0};
}

static int clamp(int value, int lowest, int highest)
{
    return value < lowest ? lowest : value > highest ? highest : value;
}

/* The part of a box that lies on the micrograph, which is never empty. */
typedef struct {
    int box, left, bottom; /* the box's first pixel, in the micrograph */
    int first_x, end_x, first_y, end_y;
} overlap;

static overlap find_overlap(const firn_mrc_layout *layout, int x, int y, int box)
{
    int left = x - box / 2, bottom = y - box / 2;
    return (overlap){box,
                     left,
                     bottom,
                     clamp(-left, 0, box),
                     clamp(layout->nx - left, 0, box),
                     clamp(-bottom, 0, box),
                     clamp(layout->ny - bottom, 0, box)};
}

static bool crosses_edge(overlap part)
{
    return part.end_x - part.first_x < part.box || part.end_y - part.first_y < part.box;
}

static void copy_overlap(const float *micrograph, int width, overlap part, float *out)
{
    for (int y = part.first_y; y < part.end_y; y++)
        memcpy(out + (size_t)y * part.box + part.first_x,
               micrograph + (size_t)(part.bottom + y) * width + (part.left + part.first_x),
               (size_t)(part.end_x - part.first_x) * sizeof *out);
}

static void repeat_edges(overlap part, float *values)
{
    for (int y = 0; y < part.box; y++) {
        const float *row = values + (size_t)clamp(y, part.first_y, part.end_y - 1) * part.box;
        for (int x = 0; x < part.box; x++)
            values[(size_t)y * part.box + x] = row[clamp(x, part.first_x, part.end_x - 1)];
    }
}

static double real_or(const firn_table *table, const char *label, int64_t row, double fallback)
{
    const double *values = firn_table_reals(table, label);
    return values ? values[row] : fallback;
}

static firn_optics_group optics_group(const firn_picks *picks, int64_t g)
{
    if (picks->keeps_optics)
        return picks->particles->optics[g];
    return (firn_optics_group){
        .geometry.magnification = {{1, 0}, {0, 1}},
        .voltage_kv = real_or(picks->optics, "rlnVoltage", g, 0),
        .spherical_aberration_mm = real_or(picks->optics, "rlnSphericalAberration", g, 0),
        .amplitude_contrast = real_or(picks->optics, "rlnAmplitudeContrast", g, 0)};
}

static void tabulate_ctf(firn_cutter *cutter, double pixel_angstrom, bool is_new_group)
{
    const firn_extract_settings *settings = cutter->picks->settings;
    const firn_optics_group group = optics_group(cutter->picks, cutter->ctf_group - 1);
    const double(*m)[2] = group.geometry.magnification;
    firn_ctf ctf = firn_ctf_make(&group, &cutter->ctf_defocus);
    firn_ctf_mode mode = {.enabled = true,
                          .intact_first_peak = settings->intact_first_peak,
                          .only_flip_phases = settings->phase_flip};
    if (settings->phase_flip)
        ctf.scale = 1;
    int box = cutter->transform->box_px;
    double step = 1 / (box * pixel_angstrom);
    for (int y = 0, i = 0; y < box; y++) {
        for (int x = 0; x <= box / 2; x++, i++) {
            double sx = step * (m[0][0] * x + m[0][1] * firn_frequency(y, box));
            double sy = step * (m[1][0] * x + m[1][1] * firn_frequency(y, box));
            if (is_new_group)
                cutter->even_rad[i] = (float)firn_even_phase_rad(&group, sx, sy);
            cutter->ctf[i] = firn_ctf_value(&ctf, mode, (float)sx, (float)sy, cutter->even_rad[i]);
        }
    }
}

static void update_ctf(firn_cutter *cutter, const firn_plan *plan, int64_t row)
{
    const firn_table *table = plan->table;
    double u = real_or(table, "rlnDefocusU", row, 0);
    firn_defocus now = {u,
                        real_or(table, "rlnDefocusV", row, u),
                        real_or(table, "rlnDefocusAngle", row, 0),
                        real_or(table, "rlnPhaseShift", row, 0),
                        real_or(table, "rlnCtfBfactor", row, 0),
                        real_or(table, "rlnCtfScalefactor", row, 1)};
    int64_t group = firn_table_integers(table, "rlnOpticsGroup")[row];
    bool is_new_group = group != cutter->ctf_group;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): a false difference only costs time */
    if (!is_new_group && memcmp(&now, &cutter->ctf_defocus, sizeof now) == 0)
        return;
    cutter->ctf_group = group;
    cutter->ctf_defocus = now;
    tabulate_ctf(cutter,
                 firn_micrograph_pixel_angstrom(&cutter->picks->micrographs, plan->micrograph),
                 is_new_group);
}

static void multiply_by_ctf(const void *context, int y, int z, int count, firn_complex *row)
{
    (void)z;
    const firn_cutter *cutter = context;
    const float *ctf = cutter->ctf + (y < 0 ? y + cutter->transform->box_px : y) * count;
    for (int x = 0; x < count; x++)
        row[x] = firn_complex_scaled(row[x], ctf[x]);
}

static void apply_ctf(firn_cutter *cutter)
{
    int wide = cutter->transform->box_px, box = cutter->picks->settings->box_px;
    firn_fourier_forward(cutter->transform, cutter->wide_box);
    firn_fourier_visit(cutter->transform, multiply_by_ctf, cutter);
    firn_fourier_inverse(cutter->transform, cutter->wide_box);
    firn_frame_window(cutter->wide_box, (firn_extent){wide, wide, 1}, (firn_extent){box, box, 1}, 0,
                      cutter->box);
}

/* Beyond the micrograph, the CTF sees its mean, and the particle repeats its edge. */
static firn_status cut_particle(firn_cutter *cutter, const firn_plan *plan, int64_t row,
                                firn_error *err)
{
    double x = real_or(plan->table, "rlnCoordinateX", row, 0);
    double y = real_or(plan->table, "rlnCoordinateY", row, 0);
    overlap part = find_overlap(&plan->layout, (int)x, (int)y, cutter->picks->settings->box_px);
    if (cutter->wide_box) {
        overlap wide = find_overlap(&plan->layout, (int)x, (int)y, cutter->transform->box_px);
        for (int i = 0; crosses_edge(wide) && i < wide.box * wide.box; i++)
            cutter->wide_box[i] = cutter->micrograph_mean;
        copy_overlap(cutter->micrograph, plan->layout.nx, wide, cutter->wide_box);
        update_ctf(cutter, plan, row);
        apply_ctf(cutter);
    } else {
        copy_overlap(cutter->micrograph, plan->layout.nx, part, cutter->box);
    }
    if (crosses_edge(part))
        repeat_edges(part, cutter->box);
    if (firn_pixels_measure(cutter->box, NULL, (size_t)part.box * (size_t)part.box).finite)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s': particle %" PRId64 ", at (%g, %g), would have values that are "
                     "not finite or too large; firn_image_handler --remove_nan replaces the "
                     "former",
                     plan->micrograph_path, row + 1, x, y);
}

static firn_status append_particles(firn_cutter *cutter, const firn_plan *plan,
                                    firn_mrc_writer *writer, firn_error *err)
{
    const firn_extract_settings *settings = cutter->picks->settings;
    const double *psi_deg = needs_band(settings) ? filament_psi_deg(plan->table) : NULL;
    double radius_px =
        settings->helix.outer_diameter_angstrom / 2 / final_pixel_angstrom(cutter->picks, plan);
    for (int64_t row = 0; row < plan->particle_count; row++) {
        FIRN_TRY(firn_pipeline_check_stop(err));
        FIRN_TRY(cut_particle(cutter, plan, row, err));
        if (psi_deg && (row == 0 || psi_deg[row] != psi_deg[row - 1]))
            firn_finisher_set_band(&cutter->finisher, radius_px, psi_deg[row]);
        firn_draw_key key = {
            .purpose = FIRN_DRAW_NOISE_FILL, .iteration = (uint32_t)plan->micrograph, .item = row};
        FIRN_TRY(firn_mrc_writer_append(
            writer, firn_finisher_apply(&cutter->finisher, cutter->box, key), 1, err));
    }
    return FIRN_OK;
}

static firn_status write_stack(firn_cutter *cutter, const firn_plan *plan, firn_error *err)
{
    firn_mrc_layout layout = {.nx = cutter->finisher.final_px,
                              .ny = cutter->finisher.final_px,
                              .pixel_angstrom = final_pixel_angstrom(cutter->picks, plan),
                              .is_stack = true,
                              .float16 = cutter->picks->settings->float16};
    firn_mrc_writer *writer = NULL;
    FIRN_TRY(firn_folder_prepare_for(plan->stack_path, err));
    FIRN_TRY(firn_mrc_writer_open(plan->stack_path, &layout, &writer, err));
    firn_status status = append_particles(cutter, plan, writer, err);
    /* An older STAR file must never stand beside the new stack. */
    if (status == FIRN_OK)
        status = firn_remove_output(plan->star_path, err);
    if (status == FIRN_OK)
        return firn_mrc_writer_commit(writer, err);
    firn_mrc_writer_discard(writer);
    return status;
}

static firn_status read_micrograph(firn_cutter *cutter, const firn_plan *plan, firn_error *err)
{
    int64_t count = (int64_t)plan->layout.nx * plan->layout.ny;
    if (count > cutter->micrograph_capacity) {
        FIRN_TRY(FIRN_RESIZE(cutter->micrograph, count, err));
        cutter->micrograph_capacity = count;
    }
    firn_image_file *file = NULL;
    firn_mrc_layout layout;
    FIRN_TRY(firn_image_file_open(plan->micrograph_path, &layout, &file, err));
    firn_status status = layout.nx == plan->layout.nx && layout.ny == plan->layout.ny
                             ? firn_image_file_read(file, 0, 1, cutter->micrograph, err)
                             : firn_fail(err, FIRN_BAD_INPUT, "'%s' was replaced during the job",
                                         plan->micrograph_path);
    firn_image_file_close(file);
    if (status == FIRN_OK && cutter->wide_box)
        cutter->micrograph_mean =
            (float)firn_pixels_measure(cutter->micrograph, NULL, (size_t)count).mean;
    return status;
}

firn_status firn_cutter_run(firn_cutter *cutter, const firn_plan *plan, firn_error *err)
{
    FIRN_TRY(read_micrograph(cutter, plan, err));
    FIRN_TRY(write_stack(cutter, plan, err));
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    firn_star_add_comment(star, "%s", plan->fingerprint);
    firn_star_add_copy(star, plan->table);
    firn_status status = firn_star_write(star, plan->star_path, err);
    firn_star_free(star);
    return status;
}
