#include "tools/extract/plan.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "io/image_file.h"
#include "io/stack.h"
#include "tools/common/names.h"
#include "tools/extract/picks.h"

/* ---- The fingerprint ---- */

/* Those that choose or move the picks show in the rows. */
static void describe_settings(const firn_picks *picks, firn_text *text)
{
    const firn_extract_settings *s = picks->settings;
    const firn_finish_settings *f = &s->finish;
    firn_text_printf(text, "%d %d %d %d %d %d %d %d\n", s->box_px, s->ctf_box_px, s->premultiply,
                     s->phase_flip, s->intact_first_peak, s->float16, s->micrograph_ctfs,
                     picks->keeps_optics);
    firn_text_printf(text, "%d %d %d %d %a %a %a %d\n", f->scale_px, f->window_px, f->normalise,
                     f->keep_ramp, f->background_radius_px, f->white_dust_sigma,
                     f->black_dust_sigma, f->invert);
    firn_text_printf(text, "%d %d %a\n", s->helix.enabled, !s->particles_path,
                     s->helix.outer_diameter_angstrom);
}

static firn_status describe_row(const firn_table *table, int64_t row, firn_text *text,
                                firn_error *err)
{
    firn_table *copy = NULL;
    FIRN_TRY(firn_table_copy(table, &copy, err));
    firn_status status = firn_table_select_rows(copy, &row, 1, err);
    if (status == FIRN_OK)
        status = firn_table_format(copy, text, err);
    firn_table_free(copy);
    return status;
}

static firn_status describe_inputs(const firn_picks *picks, int micrograph, const firn_table *rows,
                                   firn_text *text, firn_error *err)
{
    const firn_micrographs *micrographs = &picks->micrographs;
    int64_t group = firn_table_integers(micrographs->table, "rlnOpticsGroup")[micrograph];
    FIRN_TRY(firn_table_format(rows, text, err));
    FIRN_TRY(describe_row(micrographs->table, micrograph, text, err));
    FIRN_TRY(describe_row(micrographs->optics, group - 1, text, err));
    if (picks->keeps_optics)
        FIRN_TRY(firn_table_format(picks->optics, text, err));
    return firn_text_check(text, err);
}

/* A checksum of the settings, the picks and the micrograph's row, and then the size and date of the
 * micrograph's file. If that file is gone, the fingerprint ends before them, and so fits any. */
static firn_status make_fingerprint(const firn_picks *picks, firn_plan *plan, firn_error *err)
{
    firn_text text = {0};
    firn_digest digest = {0};
    firn_text_printf(&text, "%s\n", plan->stack_path);
    describe_settings(picks, &text);
    firn_status status = describe_inputs(picks, plan->micrograph, plan->table, &text, err);
    firn_digest_add(&digest, text.bytes, text.length);
    firn_text_free(&text);
    FIRN_TRY(status);

    size_t length = (size_t)snprintf(plan->fingerprint, sizeof plan->fingerprint,
                                     "Settings and picks %08" PRIx32 ";", digest.checksum);
    char *path = NULL;
    bool beside_star = false;
    struct stat file;
    if (firn_locate_file(firn_micrograph_name(&picks->micrographs, plan->micrograph),
                         picks->micrographs.path, &path, &beside_star, err) == FIRN_OK &&
        stat(path, &file) == 0)
        (void)snprintf(plan->fingerprint + length, sizeof plan->fingerprint - length,
                       " micrograph %jd %jd.%09ld;", (intmax_t)file.st_size,
                       (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
    free(path);
    return FIRN_OK;
}

static bool has_fingerprint(const firn_plan *plan)
{
    char *text = NULL;
    size_t size = 0;
    firn_error ignored;
    bool found = firn_file_read(plan->star_path, &text, &size, &ignored) == FIRN_OK &&
                 strstr(text, plan->fingerprint);
    free(text);
    return found;
}

/* ---- The plan ---- */

static firn_status refuse_overwriting(const char *output, const char *input, firn_error *err)
{
    if (!output || !input || !firn_file_is_same(output, input))
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "the output '%s' would replace an input; write to another folder", output);
}

firn_status firn_plan_check_output(const firn_extract_settings *settings, const char *path,
                                   firn_error *err)
{
    FIRN_TRY(refuse_overwriting(path, settings->micrographs_path, err));
    FIRN_TRY(refuse_overwriting(path, settings->coordinate_list, err));
    return refuse_overwriting(path, settings->particles_path, err);
}

static firn_status protect_inputs(const firn_picks *picks, const firn_plan *plan, firn_error *err)
{
    const firn_extract_settings *settings = picks->settings;
    int m = plan->micrograph;
    FIRN_TRY(firn_plan_check_output(settings, plan->star_path, err));
    FIRN_TRY(refuse_overwriting(plan->stack_path, plan->micrograph_path, err));
    if (!picks->particles) {
        FIRN_TRY(refuse_overwriting(settings->star_path, picks->paths[m], err));
        FIRN_TRY(refuse_overwriting(settings->pick_list_path, picks->paths[m], err));
        return refuse_overwriting(plan->star_path, picks->paths[m], err);
    }
    const firn_particles *old = picks->particles;
    for (int64_t i = picks->starts[m], checked = -1; i < picks->starts[m + 1]; i++) {
        int32_t stack = old->stack[picks->rows[i]];
        if (stack != checked)
            FIRN_TRY(refuse_overwriting(plan->stack_path, old->stack_names[stack], err));
        checked = stack;
    }
    return FIRN_OK;
}

/* Outputs that are incomplete, or were made from anything else, are made again. */
static void look_for_outputs(firn_plan *plan)
{
    firn_error ignored;
    firn_star *star = NULL;
    firn_image_file *stack = NULL;
    firn_mrc_layout layout;
    if (has_fingerprint(plan) && firn_star_read(plan->star_path, &star, &ignored) == FIRN_OK &&
        firn_image_file_open(plan->stack_path, &layout, &stack, &ignored) == FIRN_OK) {
        const firn_table *table = firn_block_with_label(star, "rlnImageName");
        plan->is_finished = table && firn_table_row_count(table) == layout.nz;
        plan->particle_count = plan->is_finished ? layout.nz : 0;
    }
    firn_image_file_close(stack);
    firn_star_free(star);
}

static firn_status inspect_micrograph(const firn_picks *picks, firn_plan *plan, firn_error *err)
{
    FIRN_TRY(firn_locate_file(firn_micrograph_name(&picks->micrographs, plan->micrograph),
                              picks->micrographs.path, &plan->micrograph_path, &plan->beside_star,
                              err));
    firn_image_file *file = NULL;
    FIRN_TRY(firn_image_file_open(plan->micrograph_path, &plan->layout, &file, err));
    firn_image_file_close(file);
    if (plan->layout.nz == 1)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s' has %d sections, but a micrograph has one; movies need motion "
                     "correction first, and tomograms are not supported",
                     plan->micrograph_path, plan->layout.nz);
}

static firn_status drop_segments_at_edge(int box_px, firn_plan *plan, firn_error *err)
{
    const double *x = firn_table_reals(plan->table, "rlnCoordinateX");
    const double *y = firn_table_reals(plan->table, "rlnCoordinateY");
    int64_t *rows = NULL, count = 0, before = firn_table_row_count(plan->table);
    FIRN_TRY(FIRN_ALLOCATE(rows, before, err));
    double half = box_px / 2.0;
    for (int64_t row = 0; row < before; row++)
        if (x[row] >= half && x[row] <= plan->layout.nx - half && y[row] >= half &&
            y[row] <= plan->layout.ny - half)
            rows[count++] = row;
    plan->edge_count = before - count;
    firn_status status = firn_table_select_rows(plan->table, rows, count, err);
    free(rows);
    return status;
}

static firn_status check_places(int box_px, const firn_plan *plan, firn_error *err)
{
    const double *x = firn_table_reals(plan->table, "rlnCoordinateX");
    const double *y = firn_table_reals(plan->table, "rlnCoordinateY");
    double half = box_px / 2.0;
    for (int64_t row = 0; row < firn_table_row_count(plan->table); row++)
        if (trunc(x[row]) <= -half || trunc(x[row]) >= plan->layout.nx + half ||
            trunc(y[row]) <= -half || trunc(y[row]) >= plan->layout.ny + half)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "the box of particle %" PRId64 ", at (%g, %g), lies outside '%s' (%d "
                             "x %d); were the picks made at another binning?",
                             row + 1, x[row], y[row], plan->micrograph_path, plan->layout.nx,
                             plan->layout.ny);
    return FIRN_OK;
}

static bool fills_only_corner(const firn_plan *plan)
{
    const double *x = firn_table_reals(plan->table, "rlnCoordinateX");
    const double *y = firn_table_reals(plan->table, "rlnCoordinateY");
    for (int64_t row = 0; row < firn_table_row_count(plan->table); row++)
        if (x[row] > plan->layout.nx / 2.0 || y[row] > plan->layout.ny / 2.0)
            return false;
    return true;
}

static firn_status fill_column(firn_table *table, const char *label, double value, firn_error *err)
{
    double *values = NULL;
    FIRN_TRY(firn_table_edit_reals(table, label, &values, err));
    for (int64_t row = 0; row < firn_table_row_count(table); row++)
        values[row] = value;
    return FIRN_OK;
}

/* Particles keep a defocus of their own, unless the settings prefer the micrograph's. */
static firn_status copy_ctf(const firn_picks *picks, firn_plan *plan, firn_error *err)
{
    const firn_table *micrographs = picks->micrographs.table;
    const double *defocus = firn_table_reals(micrographs, "rlnDefocusU");
    if (!defocus && picks->settings->micrograph_ctfs)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--keep_ctfs_micrographs needs the column rlnDefocusU");
    if (!defocus ||
        (firn_table_has(plan->table, "rlnDefocusU") && !picks->settings->micrograph_ctfs))
        return FIRN_OK;
    const struct {
        const char *label;
        double fallback; /* NAN leaves the column out */
    } columns[] = {
        {"rlnCtfMaxResolution", NAN}, {"rlnCtfFigureOfMerit", NAN},
        {"rlnDefocusU", NAN},         {"rlnDefocusV", defocus[plan->micrograph]},
        {"rlnDefocusAngle", 0},       {"rlnCtfBfactor", 0},
        {"rlnCtfScalefactor", 1},     {"rlnPhaseShift", 0},
    };
    for (size_t c = 0; c < sizeof columns / sizeof *columns; c++) {
        const double *values = firn_table_reals(micrographs, columns[c].label);
        double value = values ? values[plan->micrograph] : columns[c].fallback;
        if (values || !isnan(value))
            FIRN_TRY(fill_column(plan->table, columns[c].label, value, err));
        if (!isfinite(value)) /* a failed fit is carried through */
            firn_table_keep_digits(plan->table, columns[c].label);
    }
    return FIRN_OK;
}

static firn_status name_particles(const firn_picks *picks, firn_plan *plan, firn_error *err)
{
    const firn_micrographs *micrographs = &picks->micrographs;
    const char *name = firn_micrograph_name(micrographs, plan->micrograph);
    int64_t group = firn_table_integers(micrographs->table, "rlnOpticsGroup")[plan->micrograph];
    for (int64_t row = 0; row < plan->particle_count; row++) {
        firn_name_image(plan->table, "rlnImageName", row, row, plan->stack_path);
        firn_table_set_text(plan->table, "rlnMicrographName", row, name);
        if (!picks->keeps_optics)
            firn_table_set_integer(plan->table, "rlnOpticsGroup", row, group);
    }
    return firn_table_check(plan->table, err);
}

firn_status firn_plan_name(const firn_picks *picks, int micrograph, firn_plan *plan,
                           firn_error *err)
{
    *plan = (firn_plan){.micrograph = micrograph};
    const char *folder = picks->settings->stack_folder ? picks->settings->stack_folder : "";
    const char *slash = *folder == '\0' || firn_ends_with(folder, "/") ? "" : "/";
    const char *stem = firn_key_set_text(&picks->micrographs.stems, micrograph);
    FIRN_TRY(firn_format(&plan->stack_path, err, "%s%s%s.mrcs", folder, slash, stem));
    return firn_format(&plan->star_path, err, "%s%s%s_extract.star", folder, slash, stem);
}

firn_status firn_plan_make(const firn_picks *picks, int micrograph, firn_plan *plan,
                           firn_error *err)
{
    const firn_extract_settings *settings = picks->settings;
    FIRN_TRY(firn_plan_name(picks, micrograph, plan, err));
    FIRN_TRY(firn_picks_of(picks, micrograph, &plan->table, err));
    plan->is_empty = plan->table && firn_table_row_count(plan->table) == 0;
    if (!plan->table || plan->is_empty)
        return FIRN_OK;
    FIRN_TRY(make_fingerprint(picks, plan, err));
    if (settings->only_unfinished)
        look_for_outputs(plan);
    if (plan->is_finished) {
        firn_table_free(plan->table);
        plan->table = NULL;
        return protect_inputs(picks, plan, err);
    }
    FIRN_TRY(inspect_micrograph(picks, plan, err));
    FIRN_TRY(protect_inputs(picks, plan, err));
    FIRN_TRY(settings->helix.enabled && !picks->particles
                 ? drop_segments_at_edge(settings->box_px, plan, err)
                 : check_places(settings->box_px, plan, err));
    plan->particle_count = firn_table_row_count(plan->table);
    plan->fills_only_corner = fills_only_corner(plan);
    FIRN_TRY(name_particles(picks, plan, err));
    return copy_ctf(picks, plan, err);
}

void firn_plan_release(firn_plan *plan)
{
    firn_table_free(plan->table);
    free(plan->micrograph_path);
    free(plan->stack_path);
    free(plan->star_path);
    *plan = (firn_plan){0};
}
