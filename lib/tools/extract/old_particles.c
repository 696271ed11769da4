#include <inttypes.h>
#include <math.h>

#include "io/particles/recentring.h"
#include "tools/common/names.h"
#include "tools/extract/picks.h"

static bool centres_on_point(const firn_extract_settings *settings)
{
    const double *centre = settings->centre_px;
    return settings->recentre && (centre[0] != 0 || centre[1] != 0 || centre[2] != 0);
}

static firn_status check_recentring(const firn_extract_settings *settings,
                                    const firn_particles *particles, firn_error *err)
{
    if (!centres_on_point(settings))
        return FIRN_OK;
    if (!firn_table_has(particles->table, "rlnAngleRot") ||
        !firn_table_has(particles->table, "rlnAngleTilt"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it lacks rlnAngleRot or rlnAngleTilt, which recentring on a point needs");
    for (int g = 1; g < particles->optics_count && settings->reference_pixel_angstrom <= 0; g++)
        if (fabs(particles->optics[g].geometry.pixel_angstrom -
                 particles->optics[0].geometry.pixel_angstrom) > 1e-4)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "its optics groups differ in pixel size, so --recenter_x, _y and _z "
                             "need --ref_angpix");
    return FIRN_OK;
}

/* Any pixel size serves for the old images, as long as no length is given in their pixels. */
static firn_status check_without_pixel_size(const firn_extract_settings *settings,
                                            const firn_table *table, firn_error *err)
{
    static const char *const in_pixels[] = {"rlnOriginX", "rlnOriginY", "rlnOriginXPrior",
                                            "rlnOriginYPrior", "rlnHelicalTrackLength"};
    for (size_t c = settings->reset_offsets ? 2 : 0; c < sizeof in_pixels / sizeof *in_pixels;
         c++) {
        const double *values = firn_table_reals(table, in_pixels[c]);
        for (int64_t row = 0; values && row < firn_table_row_count(table); row++)
            if (values[row] != 0)
                return firn_fail(err, FIRN_BAD_INPUT,
                                 "%s is in pixels of an unknown size; add the column "
                                 "rlnImagePixelSize",
                                 in_pixels[c]);
    }
    if (centres_on_point(settings) && settings->reference_pixel_angstrom <= 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it has no pixel size, so --recenter_x, _y and _z need --ref_angpix");
    return FIRN_OK;
}

static firn_status check_coordinates(const firn_table *table, firn_error *err)
{
    static const char *const needed[] = {"rlnMicrographName", "rlnCoordinateX", "rlnCoordinateY"};
    for (size_t c = 0; c < sizeof needed / sizeof *needed; c++) {
        if (!table || !firn_table_has(table, needed[c]))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "it lacks the column %s, so its particles cannot be found again",
                             needed[c]);
        const double *values = c > 0 ? firn_table_reals(table, needed[c]) : NULL;
        for (int64_t row = 0; values && row < firn_table_row_count(table); row++)
            if (!isfinite(values[row]))
                return firn_fail(err, FIRN_BAD_INPUT, "line %" PRId64 ": %s is not a finite number",
                                 firn_table_line(table, row), needed[c]);
    }
    return FIRN_OK;
}

/* Supplies what a particle set needs and an extraction replaces: images, box and pixel size. */
static firn_status complete(const firn_extract_settings *settings,
                            const firn_micrographs *micrographs, firn_star *document,
                            firn_particles_options *options, firn_error *err)
{
    firn_table *table = firn_star_find(document, "particles");
    table = table ? table : firn_block_with_label(document, "rlnCoordinateX");
    table = table ? table : firn_block_with_label(document, "rlnMicrographName");
    FIRN_TRY(check_coordinates(table, err));
    *options = (firn_particles_options){.box_px = settings->box_px};
    if (!firn_gives_pixel_size(document)) {
        FIRN_TRY(check_without_pixel_size(settings, table, err));
        options->pixel_angstrom = firn_micrograph_pixel_angstrom(micrographs, 0);
    }
    bool named = firn_table_has(table, "rlnImageName");
    for (int64_t row = 0; !named && row < firn_table_row_count(table); row++)
        firn_name_image(table, "rlnImageName", row, row, "none");
    FIRN_TRY(firn_table_check(table, err));
    return firn_recentring_return_to_coordinates(table, err);
}

static bool describes_microscope(const firn_star *document, const firn_micrographs *micrographs)
{
    static const char *const labels[] = {"rlnVoltage", "rlnSphericalAberration",
                                         "rlnAmplitudeContrast"};
    bool any = firn_star_find(document, "optics");
    for (size_t c = 0; c < sizeof labels / sizeof *labels; c++) {
        bool has = firn_block_with_label(document, labels[c]);
        if (!has && firn_table_has(micrographs->optics, labels[c]))
            return false;
        any = any || has;
    }
    return any;
}

firn_status firn_old_particles_load(const firn_extract_settings *settings,
                                    const firn_micrographs *micrographs, firn_particles **out,
                                    bool *has_optics, firn_error *err)
{
    const char *path = settings->particles_path;
    firn_star *document = NULL;
    firn_particles_options options;
    *out = NULL;
    FIRN_TRY(firn_star_read(path, &document, err));
    *has_optics = describes_microscope(document, micrographs);
    firn_status status = complete(settings, micrographs, document, &options, err);
    if (status == FIRN_OK) {
        FIRN_TRY(firn_particles_adopt(document, path, &options, out, err));
        status = check_recentring(settings, *out, err);
    } else {
        firn_star_free(document);
    }
    if (status != FIRN_OK)
        firn_error_context(err, "'%s'", path);
    return status;
}
