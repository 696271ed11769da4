#include "tools/helix/settings.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "io/host_memory.h"
#include "methods/helix/maps.h"
#include "tools/helix/shapes.h"
#include "tools/postprocess/files.h"
#include "volume/envelope.h"
#include "volume/mask.h"

/* The options that a mode needs, and those that it can take. */
static const struct {
    const char *name, *needed, *optional;
} modes[FIRN_TOOLBOX_MODE_COUNT] = {
    [FIRN_TOOLBOX_CYLINDER] = {"cylinder", "o boxdim cyl_outer_diameter",
                               "angpix cyl_inner_diameter polar topbottom_ratio sphere_percentage "
                               "width"},
    [FIRN_TOOLBOX_SIMULATE] = {"simulate_helix",
                               "o boxdim cyl_outer_diameter subunit_diameter rise twist",
                               "angpix sym_Cn polar cyl_inner_diameter topbottom_ratio "
                               "sphere_percentage width"},
    [FIRN_TOOLBOX_IMPOSE] = {"impose", "i o cyl_outer_diameter rise twist",
                             "angpix cyl_inner_diameter z_percentage sphere_percentage width"},
    [FIRN_TOOLBOX_SEARCH] = {"search", "i cyl_outer_diameter rise_min rise_max twist_min twist_max",
                             "angpix cyl_inner_diameter rise_inistep twist_inistep z_percentage "
                             "verb"},
    [FIRN_TOOLBOX_SPHERICAL_MASK] = {"spherical_mask", "i o", "sphere_percentage width"},
    [FIRN_TOOLBOX_CENTRAL_MASK] = {"central_mask", "i o", "z_percentage width"},
};

/* Gives the row of a list's first option, and takes that off. */
static int take_row(const firn_command *command, const char **names)
{
    size_t length = strcspn(*names, " ");
    int row = firn_option_row(command->options, *names, length);
    *names += length + strspn(*names + length, " ");
    return row;
}

/* Appends the listed options that are not given, as they are typed. */
static void list_absent(const firn_parsed *parsed, const char *names, firn_text *text)
{
    while (*names) {
        int row = take_row(parsed->command, &names);
        if (!parsed->given[row])
            firn_text_printf(text, " --%s", parsed->command->options[row].name);
    }
}

static void show_usage(const firn_command *command, firn_toolbox_mode mode)
{
    firn_parsed nothing = {.command = command};
    firn_text text = {0};
    list_absent(&nothing, modes[mode].needed, &text);
    firn_text_printf(&text, ", and can take");
    list_absent(&nothing, modes[mode].optional, &text);
    firn_log_line(" --%s needs%s", modes[mode].name, firn_text_string(&text));
    firn_text_free(&text);
}

/* Takes the options of a mode out, with a note of those that were given if they are idle. */
static void strike_options(firn_parsed *left, int mode, const char *idle_with)
{
    const char *lists[] = {modes[mode].needed, modes[mode].optional};
    for (int i = 0; i < 2; i++)
        while (*lists[i]) {
            int row = take_row(left->command, &lists[i]);
            if (left->given[row] && idle_with)
                firn_log_note("--%s has no effect with --%s", left->command->options[row].name,
                              idle_with);
            left->given[row] = NULL;
        }
}

static void note_idle_options(const firn_parsed *parsed, firn_toolbox_mode mode)
{
    firn_parsed left = *parsed;
    strike_options(&left, mode, NULL);
    for (int m = 0; m < FIRN_TOOLBOX_MODE_COUNT; m++)
        strike_options(&left, m, modes[mode].name);
}

static firn_status choose_mode(const firn_toolbox_settings *s, firn_toolbox_mode *mode,
                               firn_error *err)
{
    int count = 0;
    for (int m = 0; m < FIRN_TOOLBOX_MODE_COUNT; m++) {
        count += s->modes[m];
        *mode = s->modes[m] ? (firn_toolbox_mode)m : *mode;
    }
    if (count != 1)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "give one of --cylinder, --simulate_helix, --impose, --search, "
                         "--spherical_mask and --central_mask");
    firn_text absent = {0};
    list_absent(s->common.parsed, modes[*mode].needed, &absent);
    firn_status status = absent.length == 0 || s->shows_usage
                             ? FIRN_OK
                             : firn_fail(err, FIRN_BAD_INPUT, "--%s needs%s", modes[*mode].name,
                                         firn_text_string(&absent));
    firn_text_free(&absent);
    return status;
}

/* ---- Checks, once the box is known ---- */

static firn_status check_length(const char *flag, double angstrom, double least_px, double most_px,
                                const firn_helix_box *box, firn_error *err)
{
    double least = least_px * box->pixel_angstrom, most = most_px * box->pixel_angstrom;
    if (angstrom >= least && angstrom <= most)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "--%s %g must be between %g and %g A here, in a box of %d pixels of %g A",
                     flag, angstrom, least, most, box->box_px, box->pixel_angstrom);
}

#define LEAST_RISE_PX 0.001

static firn_status check_subunits(const firn_toolbox_settings *s, firn_error *err)
{
    const firn_helix_box *box = &s->box;
    FIRN_TRY(check_length("subunit_diameter", s->subunit_angstrom, 2, box->box_px, box, err));
    FIRN_TRY(
        check_length("rise", s->helix.initial.rise_angstrom, LEAST_RISE_PX, box->box_px, box, err));
    return s->is_polar ? check_length("cyl_inner_diameter", s->helix.inner_diameter_angstrom, 1,
                                      s->subunit_angstrom / box->pixel_angstrom, box, err)
                       : FIRN_OK;
}

static firn_status check_symmetry(const firn_helix_options *helix, const firn_helix_box *box,
                                  firn_error *err)
{
    firn_helix_range rise = helix->rise_angstrom;
    double half_slab_px = helix->central_share * box->box_px / 2;
    if (rise.least > rise.most || helix->twist_deg.least > helix->twist_deg.most)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--rise_min and --twist_min may not be above --rise_max and --twist_max");
    if (rise.least < LEAST_RISE_PX * box->pixel_angstrom)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--rise%s %g must be positive; a left-handed helix has a negative twist",
                         helix->search ? "_min" : "", rise.least);
    if (rise.most > (half_slab_px + 1e-6) * box->pixel_angstrom)
        return firn_fail(
            err, FIRN_BAD_INPUT, "--z_percentage %g must be at least %g, to hold two rises of %g A",
            helix->central_share, 2 * rise.most / (box->box_px * box->pixel_angstrom), rise.most);
    return FIRN_OK;
}

static firn_status check_tube(const firn_toolbox_settings *s, firn_toolbox_mode mode,
                              firn_error *err)
{
    const firn_helix_box *box = &s->box;
    double inner = s->helix.inner_diameter_angstrom, outer = s->helix.outer_diameter_angstrom;
    bool draws = mode == FIRN_TOOLBOX_CYLINDER || mode == FIRN_TOOLBOX_SIMULATE;
    FIRN_TRY(check_length("cyl_outer_diameter", outer, draws ? 1 : 4, box->box_px, box, err));
    if (mode == FIRN_TOOLBOX_SIMULATE)
        return check_subunits(s, err);
    if (inner > 0)
        FIRN_TRY(check_length("cyl_inner_diameter", inner, 0,
                              outer / box->pixel_angstrom - (draws ? 0 : 2), box, err));
    return draws ? FIRN_OK : check_symmetry(&s->helix, box, err);
}

/* ---- The work ---- */

static firn_status search(const firn_toolbox_settings *s, const float *map, firn_error *err)
{
    /* As in RELION's toolbox, the slab goes on to the next whole plane at either end. */
    firn_helix_options taller = s->helix;
    taller.central_share =
        2 * (floor(taller.central_share * s->box.box_px / 2 + 1e-6) + 1) / s->box.box_px;
    firn_helix_fit fit;
    FIRN_TRY(firn_helix_search(&taller, &s->box, map, &fit, err));
    if (fit.rise_at_limit || fit.twist_at_limit)
        firn_log_warning("the best %s is at a limit of the search; widen its range",
                         fit.rise_at_limit ? "rise" : "twist");
    if (s->is_verbose)
        firn_log_line(" Variance among the copies= %g", fit.variance);
    firn_log_line(" Done! Refined helical rise = %g Angstroms, twist = %g degrees.",
                  fit.helix.rise_angstrom, fit.helix.twist_deg);
    return FIRN_OK;
}

static firn_status change_map(const firn_toolbox_settings *s, firn_toolbox_mode mode, float *map,
                              firn_error *err)
{
    const firn_helix_box *box = &s->box;
    switch (mode) {
    case FIRN_TOOLBOX_CYLINDER:
        firn_draw_cylinder(s, map);
        return FIRN_OK;
    case FIRN_TOOLBOX_IMPOSE:
        return firn_helix_symmetrise(&s->helix, box, s->helix.initial, map, err);
    case FIRN_TOOLBOX_CENTRAL_MASK:
        firn_mask_keep_central_sections(box->box_px, s->helix.central_share, box->edge_px, map);
        return FIRN_OK;
    default:
        if (mode == FIRN_TOOLBOX_SIMULATE)
            firn_draw_subunits(s, map);
        return firn_mask_keep_sphere(box->box_px, 3, (float)(s->sphere_share * box->box_px / 2),
                                     (float)box->edge_px, map, err);
    }
}

/* A mask leaves the header as it is, whatever --angpix says. */
static firn_status find_map(firn_toolbox_settings *s, firn_toolbox_mode mode, firn_mrc *map,
                            firn_error *err)
{
    firn_helix_box *box = &s->box;
    if (mode == FIRN_TOOLBOX_CYLINDER || mode == FIRN_TOOLBOX_SIMULATE) {
        map->nx = map->ny = map->nz = box->box_px;
        map->pixel_angstrom = box->pixel_angstrom > 0 ? box->pixel_angstrom : 1;
        FIRN_TRY(firn_host_memory_check_maps("--boxdim", 1, box->box_px, err));
        return FIRN_ALLOCATE(map->values, (int64_t)map->nx * map->ny * map->nz, err);
    }
    FIRN_TRY(firn_mrc_read_map(s->map_path, false, map, err));
    FIRN_TRY(firn_host_memory_check_maps("the toolbox", 1 + s->helix.central_share, map->nx, err));
    if (mode >= FIRN_TOOLBOX_SPHERICAL_MASK)
        return FIRN_OK;
    return firn_choose_pixel_size(s->map_path, map, box->pixel_angstrom, "a helix",
                                  &map->pixel_angstrom, err);
}

static firn_status work(firn_toolbox_settings *s, firn_toolbox_mode mode, firn_mrc *map,
                        firn_error *err)
{
    firn_helix_options *helix = &s->helix;
    helix->enabled = true;
    helix->search = mode == FIRN_TOOLBOX_SEARCH;
    if (helix->search)
        helix->initial = (firn_helix){(helix->twist_deg.least + helix->twist_deg.most) / 2,
                                      (helix->rise_angstrom.least + helix->rise_angstrom.most) / 2};
    else
        FIRN_TRY(firn_output_prepare(s->output_path, &s->map_path, 1, err));
    *helix = firn_helix_in_effect(helix);
    FIRN_TRY(find_map(s, mode, map, err));
    s->box.box_px = map->nx;
    s->box.pixel_angstrom = map->pixel_angstrom;
    s->box.diameter_angstrom = s->sphere_share * map->nx * map->pixel_angstrom;
    if (mode < FIRN_TOOLBOX_SPHERICAL_MASK)
        FIRN_TRY(check_tube(s, mode, err));
    if (helix->search)
        return search(s, map->values, err);
    FIRN_TRY(change_map(s, mode, map->values, err));
    return firn_mrc_write_map_at(s->output_path, map->values, map->nx, map->pixel_angstrom,
                                 map->origin, err);
}

static firn_status run_program(void *context, firn_error *err)
{
    firn_toolbox_settings *s = context;
    firn_toolbox_mode mode = FIRN_TOOLBOX_CYLINDER;
    FIRN_TRY(choose_mode(s, &mode, err));
    if (s->shows_usage) {
        show_usage(s->common.parsed->command, mode);
        return FIRN_OK;
    }
    note_idle_options(s->common.parsed, mode);
    firn_mrc map = {0};
    firn_status status = work(s, mode, &map, err);
    firn_mrc_free(&map);
    return status;
}

const firn_program firn_helix_toolbox_program = {.run = run_program};
