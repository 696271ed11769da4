/* From the particle files of every RELION version and of other programs to one layout. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/offenders.h"
#include "io/particles/key_set.h"
#include "io/particles/steps.h"
#include "io/stack.h"

/* What a file without an optics table gives for each particle. Rows that agree in all of these
 * form a group. */
static const char *const moving_labels[] = {
    "rlnAmplitudeContrast",
    "rlnSphericalAberration",
    "rlnVoltage",
    "rlnBeamTiltX",
    "rlnBeamTiltY",
    "rlnMagnification",
    "rlnDetectorPixelSize",
    "rlnImagePixelSize",
    "rlnMagMat00",
    "rlnMagMat01",
    "rlnMagMat10",
    "rlnMagMat11",
    "rlnOpticsGroup",
    "rlnCtfDataAreCtfPremultiplied",
    "rlnCtfDataArePhaseFlipped",
};
enum { MOVING_COUNT = sizeof moving_labels / sizeof *moving_labels };

static firn_status make_loop(firn_table *table, firn_error *err)
{
    const int64_t only_row = 0;
    return firn_table_is_loop(table) || firn_table_row_count(table) != 1
               ? FIRN_OK
               : firn_table_select_rows(table, &only_row, 1, err);
}

bool firn_star_has_tilt_stacks(const firn_star *document)
{
    for (int b = 0; b < firn_star_block_count(document); b++) {
        const firn_table *block = firn_star_block(document, b);
        const int64_t *marks = firn_table_integers(block, "rlnTomoSubTomosAre2DStacks");
        if (marks && firn_table_row_count(block) > 0 && marks[0] != 0)
            return true;
    }
    return false;
}

static firn_status check_kind(const firn_particles *particles, firn_error *err)
{
    const firn_star *document = particles->document;
    bool tilted = firn_star_has_tilt_stacks(document);
    for (int b = 0; b < firn_star_block_count(document); b++)
        if (firn_table_has(firn_star_block(document, b), "rlnTomoParticlesFile"))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "it is an optimisation set of tomography, not a table of particles; "
                             "firn_refine takes it with --ios");
    if (tilted && !particles->tomograms && !particles->options.rows_only)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "its particles are tilt stacks of tomography, which need their tomograms: "
                         "give firn_refine --ios or --tomograms, or use "
                         "firn_tomo_reconstruct_particle");
    if (!tilted && particles->tomograms)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "tomograms are given, but it lacks _rlnTomoSubTomosAre2DStacks 1; extract "
                         "the particles with firn_tomo_subtomo --stack2d");
    return FIRN_OK;
}

static firn_status find_table(firn_particles *particles, firn_error *err)
{
    const firn_star *document = particles->document;
    firn_table *table = firn_star_find(document, "particles");
    for (int b = 0; !table && b < firn_star_block_count(document); b++)
        if (firn_table_has(firn_star_block(document, b), "rlnImageName"))
            table = firn_star_block(document, b);
    if (table && firn_table_row_count(table) == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "block data_%s has no particles",
                         firn_table_name(table));
    if (!table || !firn_table_has(table, "rlnImageName"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it has no particles, because the column rlnImageName is missing; give "
                         "the STAR file of an extraction or a refinement");
    particles->table = table;
    FIRN_TRY(make_loop(table, err));
    return firn_table_rename(table, "particles", err);
}

static firn_status number_combinations(firn_table *table, firn_key_set *combinations,
                                       firn_error *err)
{
    const double *reals[MOVING_COUNT] = {0};
    const int64_t *integers[MOVING_COUNT] = {0};
    int64_t *numbers = NULL;
    FIRN_TRY(firn_table_edit_integers(table, "rlnOpticsGroup", &numbers, err));
    for (int c = 0; c < MOVING_COUNT; c++) {
        if (firn_label_find(moving_labels[c])->type == FIRN_STAR_REAL)
            reals[c] = firn_table_reals(table, moving_labels[c]);
        else
            integers[c] = firn_table_integers(table, moving_labels[c]);
    }
    for (int64_t row = 0; row < firn_table_row_count(table); row++) {
        double key[MOVING_COUNT];
        for (int c = 0; c < MOVING_COUNT; c++) /* adding 0 makes -0 equal to 0 */
            key[c] = (reals[c] ? reals[c][row] : integers[c] ? (double)integers[c][row] : 0) + 0.0;
        int32_t number = 0;
        FIRN_TRY(firn_key_set_add(combinations, key, sizeof key, &number, err));
        numbers[row] = number + 1;
    }
    return FIRN_OK;
}

static void move_columns(firn_table *table, const firn_key_set *combinations, firn_table *optics)
{
    for (int32_t g = 0; g < combinations->count; g++)
        firn_table_set_integer(optics, "rlnOpticsGroup", g, g + 1);
    for (int c = 0; c < MOVING_COUNT; c++) {
        const char *label = moving_labels[c];
        if (!firn_table_has(table, label) || strcmp(label, "rlnOpticsGroup") == 0)
            continue;
        for (int32_t g = 0; g < combinations->count; g++) {
            double key[MOVING_COUNT];
            memcpy(key, firn_key_set_text(combinations, g), sizeof key);
            if (firn_label_find(label)->type == FIRN_STAR_REAL)
                firn_table_set_real(optics, label, g, key[c]);
            else
                firn_table_set_integer(optics, label, g, key[c] != 0);
        }
        firn_table_keep_digits(optics, label);
        firn_table_remove(table, label);
    }
}

static firn_status create_optics(firn_particles *particles, firn_table **optics, firn_error *err)
{
    firn_key_set combinations = {0};
    firn_status status = number_combinations(particles->table, &combinations, err);
    if (status == FIRN_OK)
        status = firn_table_create_loop("optics", combinations.count, optics, err);
    if (status == FIRN_OK) {
        move_columns(particles->table, &combinations, *optics);
        firn_log_note("'%s' has no optics table; its rows form %d optics group%s", particles->path,
                      combinations.count, combinations.count == 1 ? "" : "s");
        status = firn_star_insert(particles->document, 0, *optics, err);
    }
    firn_key_set_free(&combinations);
    return status == FIRN_OK ? firn_table_check(*optics, err) : status;
}

static firn_status look_up_groups(const firn_table *table, const firn_table *optics,
                                  firn_key_set *known, int64_t *places, firn_error *err)
{
    const int64_t *own = firn_table_integers(optics, "rlnOpticsGroup");
    const int64_t *named = firn_table_integers(table, "rlnOpticsGroup");
    if (!own || !named)
        return firn_fail(err, FIRN_BAD_INPUT, "block data_%s lacks the column rlnOpticsGroup",
                         firn_table_name(own ? table : optics));
    int64_t group_count = firn_table_row_count(optics);
    int32_t place = 0;
    for (int64_t g = 0; g < group_count; g++) {
        FIRN_TRY(firn_key_set_add(known, &own[g], sizeof *own, &place, err));
        if (place != g)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "line %" PRId64 ": optics group %" PRId64
                             " is defined twice; give each group its own number",
                             firn_table_line(optics, g), own[g]);
    }
    firn_offenders offenders = {0};
    for (int64_t row = 0; row < firn_table_row_count(table); row++) {
        FIRN_TRY(firn_key_set_add(known, &named[row], sizeof *named, &place, err));
        if (place >= group_count)
            firn_offenders_add(&offenders, "line %" PRId64 ": optics group %" PRId64,
                               firn_table_line(table, row), named[row]);
        places[row] = place;
    }
    return firn_offenders_report(
        &offenders, err,
        "rows have an rlnOpticsGroup that is not defined in data_optics; add those groups to it");
}

firn_status firn_find_optics_rows(const firn_table *table, const firn_table *optics,
                                  int64_t **places, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(*places, firn_table_row_count(table), err));
    firn_key_set known = {0};
    firn_status status = look_up_groups(table, optics, &known, *places, err);
    firn_key_set_free(&known);
    return status;
}

static firn_status renumber_rows(firn_table *table, firn_table *optics, const int64_t *places,
                                 firn_error *err)
{
    int64_t *own = NULL, *named = NULL;
    FIRN_TRY(firn_table_edit_integers(optics, "rlnOpticsGroup", &own, err));
    FIRN_TRY(firn_table_edit_integers(table, "rlnOpticsGroup", &named, err));
    bool changed = false;
    for (int64_t g = 0; g < firn_table_row_count(optics); g++) {
        changed = changed || own[g] != g + 1;
        own[g] = g + 1;
    }
    for (int64_t row = 0; row < firn_table_row_count(table); row++)
        named[row] = places[row] + 1;
    if (changed)
        firn_log_note("the optics groups are renumbered from 1, in the order of their table");
    return FIRN_OK;
}

static firn_status renumber_groups(firn_table *table, firn_table *optics, firn_error *err)
{
    FIRN_TRY(make_loop(optics, err));
    if (firn_table_row_count(optics) == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "block data_optics defines no optics group");
    int64_t *places = NULL;
    firn_status status = firn_find_optics_rows(table, optics, &places, err);
    if (status == FIRN_OK)
        status = renumber_rows(table, optics, places, err);
    free(places);
    return status;
}

static firn_status derive_pixel_size(firn_table *optics, firn_error *err)
{
    const double *detector_um = firn_table_reals(optics, "rlnDetectorPixelSize");
    const double *magnification = firn_table_reals(optics, "rlnMagnification");
    if (!detector_um || !magnification)
        return FIRN_OK;
    bool given = firn_table_has(optics, "rlnImagePixelSize");
    for (int64_t g = 0; !given && g < firn_table_row_count(optics); g++) {
        if (detector_um[g] <= 0 || magnification[g] <= 0)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "rlnDetectorPixelSize %g and rlnMagnification %g give no pixel size; "
                             "correct them, or remove both columns and give --angpix",
                             detector_um[g], magnification[g]);
        /* Rounded as it is written, so that a continued job has the same value. */
        firn_table_set_real(optics, "rlnImagePixelSize", g,
                            round(1e10 * detector_um[g] / magnification[g]) / 1e6);
    }
    firn_table_remove(optics, "rlnDetectorPixelSize");
    firn_table_remove(optics, "rlnMagnification");
    return FIRN_OK;
}

static void supply(firn_table *optics, const char *label, const char *option, double value)
{
    const double *present = firn_table_reals(optics, label);
    for (int64_t g = 0; g < firn_table_row_count(optics); g++) {
        if (!present) {
            firn_table_set_real(optics, label, g, value);
        } else if (fabs(present[g] - value) > 1e-5 * fabs(value)) {
            firn_log_note("--%s %g is not used, because the STAR file gives %s %g", option, value,
                          label, present[g]);
            break;
        }
    }
    firn_table_keep_digits(optics, label);
}

static firn_status read_box(const firn_particles *particles, int64_t row, int64_t *box_px,
                            firn_error *err)
{
    firn_image_name name =
        firn_image_name_parse(firn_table_texts(particles->table, "rlnImageName")[row]);
    char *stack_name = NULL;
    FIRN_TRY(firn_format(&stack_name, err, "%.*s", (int)name.path_length, name.path));
    firn_stack stack;
    firn_status status = firn_stack_inspect(stack_name, particles->path, &stack, err);
    if (status != FIRN_OK)
        firn_error_context(err, "line %" PRId64 ": reading the box from the stack",
                           firn_table_line(particles->table, row));
    *box_px = stack.header.columns;
    free(stack.path);
    free(stack_name);
    return status;
}

/* From each group's first image. A group without any takes the box of the first row. */
static firn_status supply_boxes(const firn_particles *particles, firn_table *optics,
                                firn_error *err)
{
    const int64_t *groups = firn_table_integers(particles->table, "rlnOpticsGroup");
    int64_t *boxes = NULL;
    FIRN_TRY(firn_table_edit_integers(optics, "rlnImageSize", &boxes, err));
    for (int64_t row = 0; row < firn_table_row_count(particles->table); row++)
        if (boxes[groups[row] - 1] == 0)
            FIRN_TRY(read_box(particles, row, &boxes[groups[row] - 1], err));
    for (int64_t g = 0; g < firn_table_row_count(optics); g++)
        if (boxes[g] == 0)
            boxes[g] = boxes[groups[0] - 1];
    return FIRN_OK;
}

static firn_status complete_optics(const firn_particles *particles, firn_table *optics,
                                   const firn_particles_options *options, firn_error *err)
{
    FIRN_TRY(derive_pixel_size(optics, err));
    if (options->pixel_angstrom > 0)
        supply(optics, "rlnImagePixelSize", "angpix", options->pixel_angstrom);
    if (options->voltage_kv > 0)
        supply(optics, "rlnVoltage", "voltage", options->voltage_kv);
    if (options->has_spherical_aberration)
        supply(optics, "rlnSphericalAberration", "cs", options->spherical_aberration_mm);
    if (options->has_amplitude_contrast)
        supply(optics, "rlnAmplitudeContrast", "amplitude_contrast", options->amplitude_contrast);
    if (options->box_px > 0 && !firn_table_has(optics, "rlnImageSize"))
        for (int64_t g = 0; g < firn_table_row_count(optics); g++)
            firn_table_set_integer(optics, "rlnImageSize", g, options->box_px);
    if (!firn_table_has(optics, "rlnImageSize"))
        FIRN_TRY(supply_boxes(particles, optics, err));

    bool named = firn_table_has(optics, "rlnOpticsGroupName");
    bool dimensioned = firn_table_has(optics, "rlnImageDimensionality");
    for (int64_t g = 0; g < firn_table_row_count(optics); g++) {
        char name[32];
        (void)snprintf(name, sizeof name, "opticsGroup%" PRId64, g + 1);
        if (!named)
            firn_table_set_text(optics, "rlnOpticsGroupName", g, name);
        if (!dimensioned)
            firn_table_set_integer(optics, "rlnImageDimensionality", g, 2);
    }
    return firn_table_check(optics, err);
}

firn_status firn_particles_update_layout(firn_particles *particles, firn_error *err)
{
    FIRN_TRY(check_kind(particles, err));
    FIRN_TRY(find_table(particles, err));
    firn_table *optics = firn_star_find(particles->document, "optics");
    FIRN_TRY(optics ? renumber_groups(particles->table, optics, err)
                    : create_optics(particles, &optics, err));
    return complete_optics(particles, optics, &particles->options, err);
}

firn_status firn_particles_convert_lengths(firn_particles *particles, bool old_layout,
                                           firn_error *err)
{
    static const char *const labels[][2] = {
        {"rlnOriginX", "rlnOriginXAngst"},
        {"rlnOriginY", "rlnOriginYAngst"},
        {"rlnOriginZ", "rlnOriginZAngst"},
        {"rlnOriginXPrior", "rlnOriginXPriorAngst"},
        {"rlnOriginYPrior", "rlnOriginYPriorAngst"},
        {"rlnOriginZPrior", "rlnOriginZPriorAngst"},
        {"rlnHelicalTrackLength", "rlnHelicalTrackLengthAngst"},
    };
    firn_table *table = particles->table;
    const int64_t *groups = firn_table_integers(table, "rlnOpticsGroup");
    for (size_t c = 0; c < sizeof labels / sizeof *labels; c++) {
        const char *in_pixels = labels[c][0], *in_angstrom = labels[c][1];
        if (!firn_table_has(table, in_pixels) || firn_table_has(table, in_angstrom))
            continue;
        bool is_prior = strstr(in_pixels, "Prior") != NULL;
        double *values = NULL;
        FIRN_TRY(firn_table_rename_column(table, in_pixels, in_angstrom, err));
        FIRN_TRY(firn_table_edit_reals(table, in_angstrom, &values, err));
        for (int64_t row = 0; row < firn_table_row_count(table); row++)
            if (!is_prior || values[row] != FIRN_NO_PRIOR)
                values[row] *= particles->optics[groups[row] - 1].geometry.pixel_angstrom;
        firn_table_keep_undefined(table, in_angstrom);
        if (!old_layout)
            firn_log_note("%s, in pixels, is converted to %s", in_pixels, in_angstrom);
    }
    return FIRN_OK;
}
