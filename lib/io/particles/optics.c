/* The optics block of a particle file, as optics groups. */
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/offenders.h"
#include "io/particles/key_set.h"
#include "io/particles/steps.h"
#include "io/stack.h"
#include "star/vector.h"

static double real_or(const firn_table *optics, const char *label, int g, double fallback)
{
    const double *values = firn_table_reals(optics, label);
    return values ? values[g] : fallback;
}

static bool is_set(const firn_table *optics, const char *label, int g)
{
    const int64_t *values = firn_table_integers(optics, label);
    return values && values[g] != 0;
}

static firn_status read_zernike(const firn_table *optics, const char *label, int g,
                                firn_zernike *zernike, firn_error *err)
{
    const char *const *texts = firn_table_texts(optics, label);
    if (!texts || firn_star_parse_vector(texts[g], FIRN_ZERNIKE_CAPACITY, zernike->coefficients,
                                         &zernike->count))
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "%s must list up to %d finite numbers, as in [1.5,0,2], but is '%s'", label,
                     FIRN_ZERNIKE_CAPACITY, texts[g]);
}

static firn_status check_range(const char *label, double value, double lowest, double highest,
                               firn_error *err)
{
    if (value >= lowest && value <= highest)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT, "%s is %g, but must lie between %g and %g", label, value,
                     lowest, highest);
}

static firn_status read_geometry(const firn_table *optics, int g, firn_geometry *geometry,
                                 firn_error *err)
{
    int64_t dimensionality = firn_table_integers(optics, "rlnImageDimensionality")[g];
    if (dimensionality != 2)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "rlnImageDimensionality is %" PRId64 ", but only 2D images are supported",
                         dimensionality);
    int64_t box_px = firn_table_integers(optics, "rlnImageSize")[g];
    FIRN_TRY(check_range("rlnImageSize", (double)box_px, 1, FIRN_LARGEST_BOX, err));
    *geometry = (firn_geometry){
        (int)box_px,
        real_or(optics, "rlnImagePixelSize", g, 0),
        {{real_or(optics, "rlnMagMat00", g, 1), real_or(optics, "rlnMagMat01", g, 0)},
         {real_or(optics, "rlnMagMat10", g, 0), real_or(optics, "rlnMagMat11", g, 1)}},
    };
    FIRN_TRY(check_range("rlnImagePixelSize", geometry->pixel_angstrom, 0.001, 10000, err));
    const double(*m)[2] = (const double(*)[2])geometry->magnification;
    FIRN_TRY(check_range("the size of the determinant of rlnMagMat00 to rlnMagMat11",
                         fabs(m[0][0] * m[1][1] - m[0][1] * m[1][0]), 0.1, 10, err));
    return check_range("the norm of rlnMagMat00 to rlnMagMat11",
                       hypot(hypot(m[0][0], m[0][1]), hypot(m[1][0], m[1][1])), 0.1, 10, err);
}

static firn_status read_group(const firn_table *optics, int g, firn_optics_group *group,
                              firn_error *err)
{
    group->voltage_kv = real_or(optics, "rlnVoltage", g, 0);
    group->spherical_aberration_mm = real_or(optics, "rlnSphericalAberration", g, 0);
    group->amplitude_contrast = real_or(optics, "rlnAmplitudeContrast", g, 0);
    group->beam_tilt_x_mrad = real_or(optics, "rlnBeamTiltX", g, 0);
    group->beam_tilt_y_mrad = real_or(optics, "rlnBeamTiltY", g, 0);
    group->premultiplied = is_set(optics, "rlnCtfDataAreCtfPremultiplied", g);
    group->ctf_corrected = is_set(optics, "rlnCtfDataAreCtfCorrected", g);
    FIRN_TRY(read_geometry(optics, g, &group->geometry, err));
    FIRN_TRY(read_zernike(optics, "rlnEvenZernike", g, &group->even, err));
    return read_zernike(optics, "rlnOddZernike", g, &group->odd, err);
}

static bool is_tilted(const firn_optics_group *group)
{
    return group->beam_tilt_x_mrad != 0 || group->beam_tilt_y_mrad != 0;
}

/* Catches values in other units too, such as volts or per cent. */
static firn_status check_microscope(const firn_optics_group *group, bool with_ctf, firn_error *err)
{
    if (!with_ctf && !is_tilted(group))
        return FIRN_OK;
    FIRN_TRY(check_range("rlnVoltage (kV)", group->voltage_kv, 1, 10000, err));
    FIRN_TRY(
        check_range("rlnSphericalAberration (mm)", group->spherical_aberration_mm, -100, 100, err));
    return check_range("rlnAmplitudeContrast", group->amplitude_contrast, 0, 1, err);
}

static firn_status require_columns(const firn_table *optics, bool with_ctf, firn_error *err)
{
    bool tilted = false;
    for (int g = 0; g < firn_table_row_count(optics); g++)
        tilted = tilted || real_or(optics, "rlnBeamTiltX", g, 0) != 0 ||
                 real_or(optics, "rlnBeamTiltY", g, 0) != 0;
    const struct {
        const char *label, *option;
        bool needed;
    } columns[] = {
        {"rlnImagePixelSize", "angpix", true},
        {"rlnVoltage", "voltage", with_ctf || tilted},
        {"rlnSphericalAberration", "cs", with_ctf || tilted},
        {"rlnAmplitudeContrast", "amplitude_contrast", with_ctf},
    };
    firn_offenders offenders = {0};
    for (size_t c = 0; c < sizeof columns / sizeof *columns; c++)
        if (columns[c].needed && !firn_table_has(optics, columns[c].label))
            firn_offenders_add(&offenders, "%s: add the column, or give --%s", columns[c].label,
                               columns[c].option);
    return firn_offenders_report(&offenders, err, "needed optics values are missing");
}

static firn_status decide_ctf(firn_particles *particles, const firn_table *optics, bool need_ctf,
                              firn_error *err)
{
    int corrected = 0;
    for (int g = 0; g < particles->optics_count; g++)
        corrected += is_set(optics, "rlnCtfDataAreCtfCorrected", g);
    particles->has_ctf = need_ctf && corrected == 0;
    if (!need_ctf || corrected == 0)
        return FIRN_OK;
    if (corrected < particles->optics_count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "rlnCtfDataAreCtfCorrected is set in only %d of %d optics groups; refine "
                         "corrected and uncorrected images apart",
                         corrected, particles->optics_count);
    firn_log_note("the images are marked as CTF-corrected, so no CTF is applied");
    return FIRN_OK;
}

static firn_status copy_mtf(const firn_star *star, double pixel_angstrom, firn_mtf *mtf,
                            firn_error *err)
{
    const firn_table *table = firn_star_block_count(star) > 0 ? firn_star_block(star, 0) : NULL;
    const double *per_pixel = table ? firn_table_reals(table, "rlnResolutionInversePixel") : NULL;
    const double *values = table ? firn_table_reals(table, "rlnMtfValue") : NULL;
    if (!per_pixel || !values || firn_table_row_count(table) == 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it has no table of rlnResolutionInversePixel and rlnMtfValue");
    mtf->count = (int)firn_table_row_count(table);
    FIRN_TRY(FIRN_ALLOCATE(mtf->per_angstrom, mtf->count, err));
    FIRN_TRY(FIRN_ALLOCATE(mtf->values, mtf->count, err));
    for (int i = 0; i < mtf->count; i++) {
        if (values[i] < 1e-10 || (i > 0 && per_pixel[i] <= per_pixel[i - 1]))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "line %" PRId64 ": frequencies must rise, and values be positive",
                             firn_table_line(table, i));
        mtf->per_angstrom[i] = per_pixel[i] / pixel_angstrom;
        mtf->values[i] = values[i];
    }
    return FIRN_OK;
}

/* Groups that all name one file need none: their MTF stays in the map. */
static bool mtfs_differ(const firn_table *optics)
{
    const char *const *names = firn_table_texts(optics, "rlnMtfFileName");
    for (int64_t g = 1; names && g < firn_table_row_count(optics); g++)
        if (strcmp(names[g], names[0]) != 0)
            return true;
    return false;
}

static firn_status read_mtf(const char *star_path, const firn_table *optics, int g, firn_mtf *mtf,
                            firn_error *err)
{
    const char *name = firn_table_texts(optics, "rlnMtfFileName")[g];
    double pixel_angstrom = real_or(optics, "rlnMicrographOriginalPixelSize", g, 0);
    if (name[0] == '\0' || strcmp(name, "None") == 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it has no rlnMtfFileName, while others have; give one to all or none");
    if (pixel_angstrom <= 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "its MTF needs a positive rlnMicrographOriginalPixelSize");
    char *path = NULL;
    bool beside_star = false;
    FIRN_TRY(firn_locate_file(name, star_path, &path, &beside_star, err));
    if (beside_star)
        firn_log_note("the MTF '%s' was found from the STAR file's folder", path);
    firn_star *star = NULL;
    firn_status status = firn_star_read_curve(path, &star, err);
    if (status == FIRN_OK && (status = copy_mtf(star, pixel_angstrom, mtf, err)) != FIRN_OK)
        firn_error_context(err, "MTF '%s'", path);
    firn_star_free(star);
    free(path);
    return status;
}

static firn_status read_groups(firn_particles *particles, const firn_table *optics, firn_error *err)
{
    const char *const *names = firn_table_texts(optics, "rlnOpticsGroupName");
    bool with_mtf = mtfs_differ(optics);
    firn_offenders offenders = {0};
    for (int g = 0; g < particles->optics_count; g++) {
        firn_optics_group *group = &particles->optics[g];
        char *name = NULL;
        FIRN_TRY(firn_format(&name, err, "%s", names[g]));
        group->name = name;
        if (read_group(optics, g, group, err) == FIRN_OK &&
            check_microscope(group, particles->has_ctf, err) == FIRN_OK &&
            (!with_mtf || read_mtf(particles->path, optics, g, &group->mtf, err) == FIRN_OK))
            continue;
        if (firn_table_line(optics, g) > 0)
            firn_offenders_add(&offenders, "line %" PRId64 ": optics group %d: %s",
                               firn_table_line(optics, g), g + 1, err->message);
        else
            firn_offenders_add(&offenders, "optics group %d: %s", g + 1, err->message);
    }
    return firn_offenders_report(&offenders, err, "optics values must be corrected");
}

firn_status firn_particles_find_geometries(firn_particles *particles, firn_error *err)
{
    firn_key_set seen = {0};
    firn_status status = FIRN_OK;
    for (int g = 0; g < particles->optics_count && status == FIRN_OK; g++) {
        const firn_geometry *own = &particles->optics[g].geometry;
        double key[6] = {own->box_px, own->pixel_angstrom};
        for (int i = 0; i < 4; i++) /* adding 0 makes -0 equal to 0 */
            key[2 + i] = own->magnification[i / 2][i % 2] + 0.0;
        status = firn_key_set_add(&seen, key, sizeof key, &particles->geometry_of_optics[g], err);
        particles->geometries[particles->geometry_of_optics[g]] = *own;
    }
    particles->geometry_count = seen.count;
    firn_key_set_free(&seen);
    return status;
}

firn_status firn_particles_read_optics(firn_particles *particles, firn_error *err)
{
    const firn_table *optics = firn_star_find(particles->document, "optics");
    int count = (int)firn_table_row_count(optics);
    FIRN_TRY(FIRN_ALLOCATE(particles->optics, count, err));
    particles->optics_count = count;
    FIRN_TRY(FIRN_ALLOCATE(particles->geometries, count, err));
    FIRN_TRY(FIRN_ALLOCATE(particles->geometry_of_optics, count, err));
    FIRN_TRY(decide_ctf(particles, optics, particles->options.need_ctf, err));
    FIRN_TRY(require_columns(optics, particles->has_ctf, err));
    FIRN_TRY(read_groups(particles, optics, err));
    return firn_particles_find_geometries(particles, err);
}
