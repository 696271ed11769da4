#include "tools/simulate/truth.h"

#include <string.h>

#include "base/number.h"
#include "methods/helix/offsets.h"

#define DEFOCUS_SCATTER_ANGSTROM 300 /* between the particles of a micrograph */
#define HALF_ASTIGMATISM_ANGSTROM 200
#define GOLDEN_ANGLE_RAD 2.399963229728653 /* its multiples never come close to each other */

#define TILT_SCATTER_DEG 3
#define PSI_SCATTER_DEG 2
#define SEGMENT_SPACING 0.1 /* of the box, before it is rounded to whole rises */

#define CELL_BOXES 1.5 /* a particle's box lies anywhere in its own cell of a micrograph */

firn_draw_key firn_truth_key(const firn_simulation *simulation, firn_owner owner, int64_t item)
{
    return (firn_draw_key){(uint32_t)simulation->seed, FIRN_DRAW_SIMULATED_PARTICLE, owner, item};
}

firn_status firn_truth_read_shares(firn_simulation *simulation, firn_error *err)
{
    int count = 0;
    double total = 0;
    for (const char *rest = simulation->shares_text; rest; count++) {
        size_t length = strcspn(rest, ",");
        double share = 0;
        if (count == FIRN_MOST_SIMULATED_CLASSES || !firn_parse_real(rest, length, &share) ||
            !(share > 0) || !isfinite(total + share))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--shares %s must list 1 to %d positive numbers, with single commas "
                             "between",
                             simulation->shares_text, FIRN_MOST_SIMULATED_CLASSES);
        total += share;
        simulation->share_limits[count] = total;
        rest = rest[length] ? rest + length + 1 : NULL;
    }
    for (int k = 0; k < count; k++)
        simulation->share_limits[k] /= total;
    if (simulation->class_count == 0)
        simulation->class_count = count;
    if (count > 0 && count != simulation->class_count)
        return firn_fail(err, FIRN_BAD_INPUT, "--shares %s lists %d classes, but --classes is %d",
                         simulation->shares_text, count, simulation->class_count);
    return FIRN_OK;
}

static int class_number_at(const firn_simulation *simulation, double uniform)
{
    if (!simulation->shares_text)
        return 1 + (int)(simulation->class_count * uniform);
    int k = 0;
    while (k + 1 < simulation->class_count && uniform >= simulation->share_limits[k])
        k++;
    return k + 1;
}

static void add_aberrations(const firn_simulation *simulation, double angle,
                            firn_optics_group *group)
{
    double nyquist = 0.5 / simulation->pixel_angstrom;
    double cubic = simulation->trefoil_rad / pow(nyquist, 3);
    double quartic = simulation->fourth_order_rad / 2 / pow(nyquist, 4);
    if (cubic > 0)
        group->odd = (firn_zernike){6, {[2] = cubic * sin(angle), [5] = cubic * cos(angle)}};
    /* s^4 = Z(4, 0) / 6 + Z(2, 0) / 2 + 1 / 3 */
    if (quartic > 0)
        group->even = (firn_zernike){9,
                                     {[0] = quartic / 3,
                                      [2] = quartic / 2,
                                      [4] = quartic * sin(angle),
                                      [6] = quartic / 6,
                                      [8] = quartic * cos(angle)}};
}

firn_optics_group firn_truth_optics(const firn_simulation *simulation, int group)
{
    double angle = GOLDEN_ANGLE_RAD * (group + 1), stretch = simulation->anisotropy_percent / 200;
    double along = stretch * cos(2 * angle), across = stretch * sin(2 * angle);
    firn_optics_group optics = {
        .geometry = {simulation->box_px,
                     simulation->pixel_angstrom,
                     {{1 + along, across}, {across, 1 - along}}},
        .voltage_kv = simulation->voltage_kv,
        .spherical_aberration_mm = simulation->spherical_aberration_mm,
        .amplitude_contrast = simulation->amplitude_contrast,
        .beam_tilt_x_mrad = simulation->beam_tilt_mrad * cos(angle),
        .beam_tilt_y_mrad = simulation->beam_tilt_mrad * sin(angle),
    };
    add_aberrations(simulation, angle, &optics);
    return optics;
}

int64_t firn_truth_micrograph_count(const firn_simulation *simulation)
{
    return (simulation->particle_count - 1) / simulation->per_micrograph + 1;
}

static int cells_across(const firn_simulation *simulation)
{
    return (int)ceil(sqrt(simulation->per_micrograph));
}

int firn_truth_micrograph_px(const firn_simulation *simulation)
{
    return cells_across(simulation) * 2 * (int)ceil(CELL_BOXES * simulation->box_px / 2);
}

/* Names of one length, so that a refinement's sorting keeps the rows in order. */
firn_simulated_name firn_truth_micrograph_name(const firn_simulation *simulation,
                                               int64_t micrograph, const char *ending)
{
    int64_t last = firn_truth_micrograph_count(simulation) - 1;
    int digits = last < 10000 ? 4 : snprintf(NULL, 0, "%" PRId64, last);
    firn_simulated_name name;
    (void)snprintf(name.text, sizeof name.text, FIRN_SIMULATED_MICROGRAPHS "/mic%0*" PRId64 "%s",
                   digits, micrograph, ending);
    return name;
}

static void put_in_micrograph(const firn_simulation *simulation, firn_draw_key own,
                              firn_truth *truth)
{
    int slot = (int)(own.item % simulation->per_micrograph), across = cells_across(simulation);
    int box = simulation->box_px, cell = firn_truth_micrograph_px(simulation) / across;
    truth->x_px =
        slot % across * cell + box / 2 + (int)((cell - box) * firn_random_uniform(own, 8));
    truth->y_px =
        slot / across * cell + box / 2 + (int)((cell - box) * firn_random_uniform(own, 9));
}

/* Gives a particle the direction, polarity and class of its filament, and its place on it. */
static void put_on_filament(const firn_simulation *simulation, firn_draw_key own, firn_truth *truth)
{
    int slot = (int)(own.item % simulation->per_micrograph);
    int segment = slot % simulation->per_filament;
    firn_draw_key shared = firn_truth_key(simulation, FIRN_OF_FILAMENT, own.item - segment);
    double side_angstrom = simulation->box_px * simulation->pixel_angstrom;
    double rises =
        segment * fmax(1, round(SEGMENT_SPACING * side_angstrom / simulation->rise_angstrom));
    double sense = firn_random_uniform(shared, 0) < 0.5 ? 1 : -1;
    firn_complex scatter = firn_random_normal_pair(own, 7);

    truth->tube_id = slot / simulation->per_filament + 1;
    truth->psi_prior_deg = 360 * firn_random_uniform(shared, 1) - 180;
    truth->angles = (firn_euler){
        firn_wrap_deg(360 * firn_random_uniform(shared, 2) + sense * rises * simulation->twist_deg),
        90 + TILT_SCATTER_DEG * scatter.re,
        firn_wrap_deg(truth->psi_prior_deg + (sense > 0 ? 0 : 180) + PSI_SCATTER_DEG * scatter.im)};
    firn_offset origin = {truth->origin_x_angstrom, truth->origin_y_angstrom};
    truth->track_angstrom =
        rises * simulation->rise_angstrom +
        sense * firn_offset_to_filament(truth->angles.psi_deg, origin).x_angstrom;
    if (truth->class_number > 0)
        truth->class_number = class_number_at(simulation, firn_random_uniform(shared, 3));
}

/* Tips the preferred direction by a normal angle along each axis. Psi stays uniform. */
static void prefer_view(const firn_simulation *simulation, firn_draw_key own, firn_euler *angles)
{
    firn_complex tip = firn_random_normal_pair(own, 13);
    firn_matrix preferred = firn_euler_to_matrix(
        (firn_euler){simulation->preferred_rot_deg, simulation->preferred_tilt_deg, 0});
    firn_matrix away = firn_euler_to_matrix(
        (firn_euler){atan2f(tip.im, tip.re) / FIRN_RAD_PER_DEG,
                     simulation->preferred_spread_deg * hypotf(tip.re, tip.im), angles->psi_deg});
    firn_matrix view = firn_matrix_product(&away, &preferred);
    *angles = firn_matrix_to_euler(&view);
}

firn_euler firn_truth_any_angles(firn_draw_key key, uint32_t index)
{
    return (firn_euler){360 * firn_random_uniform(key, index) - 180,
                        acos(2 * firn_random_uniform(key, index + 1) - 1) / FIRN_RAD_PER_DEG,
                        360 * firn_random_uniform(key, index + 2) - 180};
}

static firn_defocus draw_defocus(const firn_simulation *simulation, int64_t micrograph,
                                 double change_angstrom)
{
    firn_draw_key shared = firn_truth_key(simulation, FIRN_OF_MICROGRAPH, micrograph);
    double range = simulation->highest_defocus_angstrom - simulation->lowest_defocus_angstrom;
    double defocus = simulation->lowest_defocus_angstrom + range * firn_random_uniform(shared, 0) +
                     change_angstrom;
    return (firn_defocus){defocus + HALF_ASTIGMATISM_ANGSTROM, defocus - HALF_ASTIGMATISM_ANGSTROM,
                          180 * firn_random_uniform(shared, 1), .scale = 1};
}

firn_defocus firn_truth_micrograph_defocus(const firn_simulation *simulation, int64_t micrograph)
{
    return draw_defocus(simulation, micrograph, 0);
}

firn_truth firn_truth_draw(const firn_simulation *simulation, int64_t id)
{
    int64_t micrograph = id / simulation->per_micrograph;
    firn_draw_key own = firn_truth_key(simulation, FIRN_OF_PARTICLE, id);
    firn_complex scatter = firn_random_normal_pair(own, 0);
    firn_complex shift = firn_random_normal_pair(own, 1);
    double shift_angstrom = simulation->shift_px * simulation->pixel_angstrom;
    double content = firn_random_uniform(own, 5);
    bool is_particle = content >= simulation->empty_share + simulation->junk_share;
    firn_truth truth = {
        .micrograph = micrograph,
        .optics_group = (int)(micrograph % simulation->optics_count),
        .defocus =
            draw_defocus(simulation, micrograph,
                         simulation->micrographs ? 0 : DEFOCUS_SCATTER_ANGSTROM * scatter.re),
        .angles = firn_truth_any_angles(own, 2),
        .origin_x_angstrom = shift_angstrom * shift.re + 0.0, /* adding 0 turns -0 into 0 */
        .origin_y_angstrom = shift_angstrom * shift.im + 0.0,
        .class_number = is_particle ? class_number_at(simulation, firn_random_uniform(own, 6)) : 0,
        .is_junk = !is_particle && content >= simulation->empty_share,
        .signal = exp(simulation->signal_spread * firn_random_normal_pair(own, 10).re),
        .motion_deg =
            is_particle ? simulation->motion_deg * (firn_random_uniform(own, 11) - 0.5) : 0,
    };
    if (firn_random_uniform(own, 12) < simulation->preferred_share)
        prefer_view(simulation, own, &truth.angles);
    truth.listed_defocus = truth.defocus;
    truth.defocus.defocus_u_angstrom += simulation->defocus_error_angstrom * scatter.im;
    truth.defocus.defocus_v_angstrom += simulation->defocus_error_angstrom * scatter.im;
    if (simulation->micrographs || simulation->tilt_count > 0)
        put_in_micrograph(simulation, own, &truth);
    if (simulation->rise_angstrom > 0)
        put_on_filament(simulation, own, &truth);
    return truth;
}

/* ---- STAR files ---- */

static void set_zernike(const firn_zernike *zernike, const char *label, int row, firn_table *table)
{
    char text[32 * FIRN_ZERNIKE_CAPACITY];
    int length = 0;
    for (int i = 0; i < zernike->count; i++)
        length += snprintf(text + length, sizeof text - (size_t)length, "%s%.12g%s", i ? "," : "[",
                           zernike->coefficients[i], i + 1 < zernike->count ? "" : "]");
    if (zernike->count > 0)
        firn_table_set_text(table, label, row, text);
}

static void set_aberrations(const firn_simulation *simulation, const firn_optics_group *group,
                            int row, firn_table *table)
{
    static const char *const matrix_labels[] = {"rlnMagMat00", "rlnMagMat01", "rlnMagMat10",
                                                "rlnMagMat11"};
    if (simulation->beam_tilt_mrad > 0) {
        firn_table_set_real(table, "rlnBeamTiltX", row, group->beam_tilt_x_mrad);
        firn_table_set_real(table, "rlnBeamTiltY", row, group->beam_tilt_y_mrad);
    }
    for (int i = 0; i < 4 && simulation->anisotropy_percent > 0; i++)
        firn_table_set_real(table, matrix_labels[i], row,
                            group->geometry.magnification[i / 2][i % 2]);
    set_zernike(&group->odd, "rlnOddZernike", row, table);
    set_zernike(&group->even, "rlnEvenZernike", row, table);
}

/* Adds the optics table, without the columns that describe images. */
static firn_table *add_microscopes(const firn_simulation *simulation, bool with_aberrations,
                                   firn_star *star)
{
    firn_table *table = firn_star_add_loop(star, "optics", simulation->optics_count);
    for (int g = 0; g < simulation->optics_count; g++) {
        firn_optics_group group = firn_truth_optics(simulation, g);
        char name[32];
        (void)snprintf(name, sizeof name, "opticsGroup%d", g + 1);
        firn_table_set_text(table, "rlnOpticsGroupName", g, name);
        firn_table_set_integer(table, "rlnOpticsGroup", g, g + 1);
        firn_table_set_real(table, "rlnVoltage", g, group.voltage_kv);
        firn_table_set_real(table, "rlnSphericalAberration", g, group.spherical_aberration_mm);
        firn_table_set_real(table, "rlnAmplitudeContrast", g, group.amplitude_contrast);
        if (with_aberrations)
            set_aberrations(simulation, &group, g, table);
    }
    return table;
}

/* Sets a row's micrograph, optics group and defocus: the true one if `complete` is set. */
static void set_micrograph(const firn_simulation *simulation, const firn_truth *truth,
                           bool complete, int64_t row, firn_table *table)
{
    const firn_defocus *defocus = complete ? &truth->defocus : &truth->listed_defocus;
    firn_table_set_text(table, "rlnMicrographName", row,
                        firn_truth_micrograph_name(simulation, truth->micrograph, ".mrc").text);
    firn_table_set_integer(table, "rlnOpticsGroup", row, truth->optics_group + 1);
    if (simulation->no_ctf)
        return;
    firn_table_set_real(table, "rlnDefocusU", row, defocus->defocus_u_angstrom);
    firn_table_set_real(table, "rlnDefocusV", row, defocus->defocus_v_angstrom);
    firn_table_set_real(table, "rlnDefocusAngle", row, defocus->defocus_angle_deg);
}

static void add_particle(const firn_simulation *simulation, bool complete, int64_t id,
                         firn_table *table)
{
    firn_truth truth = firn_truth_draw(simulation, id);
    char name[96];
    (void)snprintf(name, sizeof name, "%06" PRId64 "@" FIRN_SIMULATED_STACK,
                   id % simulation->per_micrograph + 1, truth.micrograph);
    firn_table_set_text(table, "rlnImageName", id, name);
    set_micrograph(simulation, &truth, complete, id, table);
    if (simulation->micrographs) {
        firn_table_set_real(table, "rlnCoordinateX", id, truth.x_px);
        firn_table_set_real(table, "rlnCoordinateY", id, truth.y_px);
    }
    if (simulation->rise_angstrom > 0) {
        firn_table_set_integer(table, "rlnHelicalTubeID", id, truth.tube_id);
        firn_table_set_real(table, "rlnHelicalTrackLengthAngst", id, truth.track_angstrom);
        firn_table_set_real(table, "rlnAngleTiltPrior", id, 90);
        firn_table_set_real(table, "rlnAnglePsiPrior", id, truth.psi_prior_deg);
        firn_table_set_real(table, "rlnAnglePsiFlipRatio", id, 0.5);
    }
    if (!complete)
        return;
    firn_table_set_real(table, "rlnAngleRot", id, truth.angles.rot_deg);
    firn_table_set_real(table, "rlnAngleTilt", id, truth.angles.tilt_deg);
    firn_table_set_real(table, "rlnAnglePsi", id, truth.angles.psi_deg);
    firn_table_set_real(table, "rlnOriginXAngst", id, truth.origin_x_angstrom);
    firn_table_set_real(table, "rlnOriginYAngst", id, truth.origin_y_angstrom);
    firn_table_set_integer(table, "rlnClassNumber", id, truth.class_number);
    if (simulation->motion_deg > 0)
        firn_table_set_real(table, "firnMotionAngle", id, truth.motion_deg);
    if (simulation->junk_share > 0)
        firn_table_set_integer(table, "firnIsJunk", id, truth.is_junk);
}

static firn_status finish(firn_star *star, const char *path, firn_error *err)
{
    firn_status status = firn_star_write(star, path, err);
    firn_star_free(star);
    return status;
}

void firn_truth_describe(const firn_simulation *simulation, bool complete, firn_star *star)
{
    firn_table *optics = add_microscopes(simulation, complete || !simulation->hide_optics, star);
    for (int g = 0; g < simulation->optics_count; g++) {
        firn_table_set_real(optics, "rlnImagePixelSize", g, simulation->pixel_angstrom);
        firn_table_set_integer(optics, "rlnImageSize", g, simulation->box_px);
        firn_table_set_integer(optics, "rlnImageDimensionality", g, 2);
    }
    firn_table *table = firn_star_add_loop(star, "particles", simulation->particle_count);
    for (int64_t id = 0; table && id < simulation->particle_count; id++)
        add_particle(simulation, complete, id, table);
}

firn_status firn_micrograph_write_picks(const firn_simulation *simulation, int64_t micrograph,
                                        int count, const char *path, firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    firn_table *table = firn_star_add_loop(star, "", count);
    for (int i = 0; i < count; i++) {
        firn_truth truth = firn_truth_draw(simulation, micrograph * simulation->per_micrograph + i);
        firn_table_set_real(table, "rlnCoordinateX", i, truth.x_px);
        firn_table_set_real(table, "rlnCoordinateY", i, truth.y_px);
    }
    return finish(star, path, err);
}

firn_status firn_micrographs_write_list(const firn_simulation *simulation, const char *path,
                                        firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    firn_table *optics = add_microscopes(simulation, !simulation->hide_optics, star);
    for (int g = 0; g < simulation->optics_count; g++) {
        firn_table_set_real(optics, "rlnMicrographOriginalPixelSize", g,
                            simulation->pixel_angstrom);
        firn_table_set_real(optics, "rlnMicrographPixelSize", g, simulation->pixel_angstrom);
    }
    int64_t count = firn_truth_micrograph_count(simulation);
    firn_table *table = firn_star_add_loop(star, "micrographs", count);
    for (int64_t m = 0; m < count; m++) {
        firn_truth first = firn_truth_draw(simulation, m * simulation->per_micrograph);
        set_micrograph(simulation, &first, false, m, table);
    }
    return finish(star, path, err);
}

firn_status firn_micrographs_write_pick_list(const firn_simulation *simulation, const char *path,
                                             firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    int64_t count = firn_truth_micrograph_count(simulation);
    firn_table *table = firn_star_add_loop(star, "coordinate_files", count);
    for (int64_t m = 0; m < count; m++) {
        firn_table_set_text(table, "rlnMicrographName", m,
                            firn_truth_micrograph_name(simulation, m, ".mrc").text);
        firn_table_set_text(table, "rlnMicrographCoordinates", m,
                            firn_truth_micrograph_name(simulation, m, FIRN_SIMULATED_PICKS).text);
    }
    return finish(star, path, err);
}
