#include "simulate/truth.h"

#include "base/random.h"
#include "helix/offsets.h"
#include "star/star.h"

#define DEFOCUS_SCATTER_ANGSTROM 300 /* between the particles of a micrograph */
#define HALF_ASTIGMATISM_ANGSTROM 200
#define GOLDEN_ANGLE_RAD 2.399963229728653 /* its multiples never come close to each other */

#define TILT_SCATTER_DEG 3
#define PSI_SCATTER_DEG 2
#define SEGMENT_SPACING 0.1 /* of the box, before it is rounded to whole rises */

enum { OF_PARTICLE, OF_MICROGRAPH, OF_FILAMENT };

firn_optics_group firn_truth_optics(const firn_simulation *simulation, int group)
{
    double angle = GOLDEN_ANGLE_RAD * (group + 1), stretch = simulation->anisotropy_percent / 200;
    double along = stretch * cos(2 * angle), across = stretch * sin(2 * angle);
    return (firn_optics_group){
        .geometry = {simulation->box_px,
                     simulation->pixel_angstrom,
                     {{1 + along, across}, {across, 1 - along}}},
        .voltage_kv = simulation->voltage_kv,
        .spherical_aberration_mm = simulation->spherical_aberration_mm,
        .amplitude_contrast = simulation->amplitude_contrast,
        .beam_tilt_x_mrad = simulation->beam_tilt_mrad * cos(angle),
        .beam_tilt_y_mrad = simulation->beam_tilt_mrad * sin(angle),
    };
}

/* Gives a particle the direction, polarity and class of its filament, and its place on it. */
static void put_on_filament(const firn_simulation *simulation, firn_draw_key own, firn_truth *truth)
{
    int slot = (int)(own.item % simulation->per_micrograph);
    int segment = slot % simulation->per_filament;
    firn_draw_key shared = {own.seed, own.purpose, OF_FILAMENT, own.item - segment};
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
        truth->class_number = 1 + (int)(simulation->class_count * firn_random_uniform(shared, 3));
}

firn_truth firn_truth_draw(const firn_simulation *simulation, int64_t id)
{
    int64_t micrograph = id / simulation->per_micrograph;
    firn_draw_key own = {(uint32_t)simulation->seed, FIRN_DRAW_SIMULATED_PARTICLE, OF_PARTICLE, id};
    firn_draw_key shared = {own.seed, own.purpose, OF_MICROGRAPH, micrograph};

    double range = simulation->highest_defocus_angstrom - simulation->lowest_defocus_angstrom;
    double defocus = simulation->lowest_defocus_angstrom + range * firn_random_uniform(shared, 0) +
                     DEFOCUS_SCATTER_ANGSTROM * firn_random_normal_pair(own, 0).re;
    firn_complex shift = firn_random_normal_pair(own, 1);
    double shift_angstrom = simulation->shift_px * simulation->pixel_angstrom;
    bool empty = firn_random_uniform(own, 5) < simulation->empty_share;
    firn_truth truth = {
        .micrograph = micrograph,
        .optics_group = (int)(micrograph % simulation->optics_count),
        .defocus = {defocus + HALF_ASTIGMATISM_ANGSTROM, defocus - HALF_ASTIGMATISM_ANGSTROM,
                    180 * firn_random_uniform(shared, 1), .scale = 1},
        .angles = {360 * firn_random_uniform(own, 2) - 180,
                   acos(2 * firn_random_uniform(own, 3) - 1) / FIRN_RAD_PER_DEG,
                   360 * firn_random_uniform(own, 4) - 180},
        .origin_x_angstrom = shift_angstrom * shift.re + 0.0, /* adding 0 turns -0 into 0 */
        .origin_y_angstrom = shift_angstrom * shift.im + 0.0,
        .class_number =
            empty ? 0 : 1 + (int)(simulation->class_count * firn_random_uniform(own, 6)),
    };
    if (simulation->rise_angstrom > 0)
        put_on_filament(simulation, own, &truth);
    return truth;
}

static void add_optics(const firn_simulation *simulation, firn_star *star)
{
    static const char *const matrix_labels[] = {"rlnMagMat00", "rlnMagMat01", "rlnMagMat10",
                                                "rlnMagMat11"};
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
        firn_table_set_real(table, "rlnImagePixelSize", g, group.geometry.pixel_angstrom);
        firn_table_set_integer(table, "rlnImageSize", g, group.geometry.box_px);
        firn_table_set_integer(table, "rlnImageDimensionality", g, 2);
        if (simulation->beam_tilt_mrad > 0) {
            firn_table_set_real(table, "rlnBeamTiltX", g, group.beam_tilt_x_mrad);
            firn_table_set_real(table, "rlnBeamTiltY", g, group.beam_tilt_y_mrad);
        }
        for (int i = 0; i < 4 && simulation->anisotropy_percent > 0; i++)
            firn_table_set_real(table, matrix_labels[i], g,
                                group.geometry.magnification[i / 2][i % 2]);
    }
}

static void add_particle(const firn_simulation *simulation, bool complete, int digits, int64_t id,
                         firn_table *table)
{
    firn_truth truth = firn_truth_draw(simulation, id);
    char name[96];
    (void)snprintf(name, sizeof name, "%06" PRId64 "@" FIRN_SIMULATED_STACK,
                   id % simulation->per_micrograph + 1, truth.micrograph);
    firn_table_set_text(table, "rlnImageName", id, name);
    (void)snprintf(name, sizeof name, "Movies/mic%0*" PRId64 ".mrc", digits, truth.micrograph);
    firn_table_set_text(table, "rlnMicrographName", id, name);
    firn_table_set_integer(table, "rlnOpticsGroup", id, truth.optics_group + 1);
    if (!simulation->no_ctf) {
        firn_table_set_real(table, "rlnDefocusU", id, truth.defocus.defocus_u_angstrom);
        firn_table_set_real(table, "rlnDefocusV", id, truth.defocus.defocus_v_angstrom);
        firn_table_set_real(table, "rlnDefocusAngle", id, truth.defocus.defocus_angle_deg);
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
}

firn_status firn_truth_write(const firn_simulation *simulation, bool complete, const char *path,
                             firn_error *err)
{
    /* Micrograph names of one length, so that a refinement's sorting keeps the rows in order. */
    int64_t last = (simulation->particle_count - 1) / simulation->per_micrograph;
    int digits = last < 10000 ? 4 : snprintf(NULL, 0, "%" PRId64, last);

    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    add_optics(simulation, star);
    firn_table *table = firn_star_add_loop(star, "particles", simulation->particle_count);
    for (int64_t id = 0; table && id < simulation->particle_count; id++)
        add_particle(simulation, complete, digits, id, table);
    firn_status status = firn_star_write(star, path, err);
    firn_star_free(star);
    return status;
}
