#include "tools/reconstruct/reconstruct_input.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/offenders.h"
#include "io/mrc.h"
#include "job/dataset.h"
#include "job/first_survey.h"
#include "tools/common/names.h"
#include "tools/reconstruct/prediction.h"
#include "volume/map_file.h"

/* ---- Particles ---- */

static firn_status load_particles(const firn_reconstruct_options *options, firn_views *views,
                                  firn_error *err)
{
    firn_star *document = NULL;
    FIRN_TRY(firn_star_read(options->particles_path, &document, err));
    /* --angpix is the map's, and the images' only if the file gives them none. */
    firn_particles_options wanted = options->particles;
    wanted.need_ctf = options->ctf_mode.enabled;
    wanted.pixel_angstrom = firn_gives_pixel_size(document) ? 0 : options->pixel_angstrom;
    FIRN_TRY(
        firn_particles_adopt(document, options->particles_path, &wanted, &views->particles, err));
    return firn_particles_require_angles(views->particles, err);
}

static firn_status keep_only(firn_particles *particles, const char *label, const char *option,
                             int value, firn_error *err)
{
    const int64_t *column = firn_table_integers(particles->table, label);
    if (!column)
        return firn_fail(err, FIRN_BAD_INPUT, "--%s %d: '%s' lacks the column %s", option, value,
                         particles->path, label);
    bool *drop = NULL, any = false;
    FIRN_TRY(FIRN_ALLOCATE(drop, particles->count, err));
    for (int64_t id = 0; id < particles->count; id++) {
        drop[id] = column[id] != value;
        any |= !drop[id];
    }
    firn_status status =
        any ? firn_particles_drop(particles, drop, NULL, err)
            : firn_fail(err, FIRN_BAD_INPUT, "--%s %d: no chosen particle of '%s' has that %s",
                        option, value, particles->path, label);
    free(drop);
    return status;
}

static firn_status open_images(const firn_reconstruct_options *options, bool reports,
                               firn_views *views, firn_error *err)
{
    const char *output = options->output_path;
    char *skipped_path = NULL;
    if (options->skip_bad_images)
        FIRN_TRY(firn_pool_format(&views->pool, &skipped_path, err, "%.*s_skipped.star",
                                  (int)strlen(output) - (firn_ends_with(output, ".mrc") ? 4 : 0),
                                  output));
    views->keep_grey_scale = options->keep_grey_scale;
    views->allow_opposite_contrast = options->allow_opposite_contrast;
    return firn_views_open_images(views, skipped_path, reports, err);
}

static firn_status compare_contrasts(const firn_views *views, firn_error *err)
{
    const firn_geometry *first = firn_views_first_geometry(views);
    const firn_dataset data = {.particles = views->particles,
                               .images = views->images,
                               .box_px = first->box_px,
                               .pixel_angstrom = first->pixel_angstrom,
                               .largest_shell_count = views->largest_box_px / 2 + 1};
    return firn_survey_stacks(&data, err);
}

static firn_status read_weights(firn_reconstruct_input *input, firn_error *err)
{
    const firn_particles *particles = input->views.particles;
    const char *label = "rlnParticleFigureOfMerit";
    firn_offenders offenders = {0};
    FIRN_TRY(FIRN_TAKE(&input->views.pool, input->weights, particles->count, err));
    double total = 0;
    for (int64_t id = 0; id < particles->count; id++) {
        double *weight = &input->weights[id];
        FIRN_TRY_IN(firn_table_get_real(particles->table, label, id, weight, err), err,
                    "--fom_weighting: '%s'", particles->path);
        if (!(*weight >= 0 && *weight <= 1e9))
            firn_offenders_add(&offenders, "line %" PRId64 ": %g", particles->line[id], *weight);
        total += *weight;
    }
    FIRN_TRY(firn_offenders_report(&offenders, err, "'%s': %s must be from 0 to 1e9",
                                   particles->path, label));
    return total > 0 ? FIRN_OK
                     : firn_fail(err, FIRN_BAD_INPUT, "--fom_weighting: every %s in '%s' is 0",
                                 label, particles->path);
}

static firn_status check_optics(const firn_reconstruct_options *options,
                                const firn_particles *particles, firn_error *err)
{
    if (options->ewald && !particles->has_ctf)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--ewald: the images of '%s' are CTF-corrected already", particles->path);
    if (options->ewald && particles->phase_flipped)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--ewald: the phases of '%s' are flipped; extract without --phase_flip",
                         particles->path);
    for (int g = 0; g < particles->optics_count; g++) {
        const firn_optics_group *optics = &particles->optics[g];
        int box = optics->geometry.box_px;
        if (particles->optics_sizes[g] == 0)
            continue;
        if (box < FIRN_SMALLEST_BOX)
            return firn_fail(err, FIRN_BAD_INPUT, "'%s': a box of %d pixels is below the least, %d",
                             particles->path, box, FIRN_SMALLEST_BOX);
        if (options->ewald && optics->premultiplied)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--ewald: the images of optics group %d in '%s' are multiplied by "
                             "their CTF; extract them without that",
                             g + 1, particles->path);
    }
    return FIRN_OK;
}

/* ---- The curve and the map ---- */

static firn_status copy_curve(const firn_star *star, int shell_count, double *fsc, firn_error *err)
{
    static const char *const labels[] = {
        "rlnGoldStandardFsc", "rlnFourierShellCorrelationCorrected", "rlnFourierShellCorrelation"};
    for (int b = 0; b < firn_star_block_count(star); b++) {
        const firn_table *table = firn_star_block(star, b);
        for (int l = 0; l < 3; l++) {
            if (!firn_table_has(table, labels[l]))
                continue;
            if (firn_table_row_count(table) != shell_count)
                return firn_fail(err, FIRN_BAD_INPUT,
                                 "block data_%s has %" PRId64 " shells, but the map has %d",
                                 firn_table_name(table), firn_table_row_count(table), shell_count);
            FIRN_TRY(
                firn_table_require_finite(table, (const char *[]){labels[l], NULL}, NULL, err));
            for (int j = 0; j < shell_count; j++)
                FIRN_TRY(firn_table_get_real(table, labels[l], j, &fsc[j], err));
            firn_log_line(" Regularising with %s of block data_%s", labels[l],
                          firn_table_name(table));
            return FIRN_OK;
        }
    }
    return firn_fail(err, FIRN_BAD_INPUT, "it has no column %s, %s or %s", labels[0], labels[1],
                     labels[2]);
}

static firn_status read_curve(const char *path, firn_reconstruct_input *input, firn_error *err)
{
    int shell_count = input->views.shape.box_px / 2 + 1;
    firn_star *star = NULL;
    FIRN_TRY(FIRN_TAKE(&input->views.pool, input->fsc, shell_count, err));
    FIRN_TRY(firn_star_read(path, &star, err));
    firn_status status = copy_curve(star, shell_count, input->fsc, err);
    if (status != FIRN_OK)
        firn_error_context(err, "--fsc '%s'", path);
    firn_star_free(star);
    return status;
}

static firn_status read_subtracted(const char *path, firn_reconstruct_input *input, firn_error *err)
{
    firn_padded_shape shape = input->views.shape;
    firn_mrc map;
    FIRN_TRY(firn_mrc_read_map(path, false, &map, err));
    input->origin = map.origin;
    bool fits = map.nx == shape.box_px &&
                (map.pixel_angstrom <= 0 ||
                 fabs(map.pixel_angstrom - shape.pixel_angstrom) <= FIRN_PIXEL_TOLERANCE_ANGSTROM);
    firn_status status =
        fits ? firn_projector_create(map.values, shape, &input->subtracted, err)
             : firn_fail(
                   err, FIRN_BAD_INPUT,
                   "--subtract '%s' has box %d at %g A a pixel, but the reconstruction has box "
                   "%d at %g A; rescale it with firn_image_handler",
                   path, map.nx, map.pixel_angstrom, shape.box_px, shape.pixel_angstrom);
    firn_mrc_free(&map);
    return status;
}

/* ---- All of it ---- */

static firn_padded_shape choose_shape(const firn_reconstruct_options *options,
                                      const firn_geometry *first)
{
    return firn_padded_shape_for(options->box_px > 0 ? options->box_px : first->box_px,
                                 options->pixel_angstrom > 0 ? options->pixel_angstrom
                                                             : first->pixel_angstrom,
                                 options->padding, options->limit_angstrom);
}

firn_status firn_reconstruct_input_read(const firn_reconstruct_options *options, bool reports,
                                        firn_reconstruct_input *input, firn_error *err)
{
    firn_views *views = &input->views;
    FIRN_TRY(firn_symmetry_create(options->symmetry, &input->symmetry, err));
    FIRN_TRY(load_particles(options, views, err));
    /* Before the choice, so that all halves and classes of a file get the same grid. */
    firn_padded_shape shape = choose_shape(options, firn_views_first_geometry(views));
    if (reports) {
        const char *const others[] = {options->fsc_path, options->subtracted_path};
        FIRN_TRY(firn_views_guard(views, options->output_path, others, 2, err));
        FIRN_TRY(firn_folder_prepare_for(options->output_path, err));
    }
    if (options->half == 1 || options->half == 2) {
        FIRN_TRY(firn_particles_gather_copies(views->particles, err));
        FIRN_TRY(keep_only(views->particles, "rlnRandomSubset", "subset", options->half, err));
    }
    if (options->class_number >= 0)
        FIRN_TRY(
            keep_only(views->particles, "rlnClassNumber", "class", options->class_number, err));
    FIRN_TRY(check_optics(options, views->particles, err));
    FIRN_TRY(open_images(options, reports, views, err));
    FIRN_TRY(firn_views_aim(views, shape, options->ctf_mode, err));
    if (options->weigh_by_merit)
        FIRN_TRY(read_weights(input, err));
    if (options->fsc_path)
        FIRN_TRY(read_curve(options->fsc_path, input, err));
    if (!options->subtracted_path) /* with a map, the subtraction compares them */
        return reports && !options->allow_opposite_contrast ? compare_contrasts(views, err)
                                                            : FIRN_OK;
    FIRN_TRY(read_subtracted(options->subtracted_path, input, err));
    firn_views_match_grey_scale(views, input->subtracted);
    return FIRN_OK;
}

void firn_reconstruct_input_release(firn_reconstruct_input *input)
{
    firn_views_close(&input->views);
    firn_symmetry_free(input->symmetry);
    firn_projector_free(input->subtracted);
}
