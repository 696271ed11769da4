#include "tools/simulate/tilts.h"

#include <limits.h>

#define AXIS_DEG 85          /* of the tilt, from the images' y */
#define ALIGNMENT_DEG 0.5    /* scatter of the axis, and of the tilt about x */
#define SHIFT_BOXES 0.05     /* scatter of the frames' shifts */
#define DEFOCUS_ANGSTROM 500 /* scatter between the frames of a series */
#define HAND (-1)
enum { THICKNESS_BOXES = 2 };

/* The draws of a particle that follow those of truth.c. */
enum { DRAW_DEPTH = 20, DRAW_AXES, DRAW_ORIGIN = DRAW_AXES + 3, DRAW_FIRST_FLAG };

typedef struct {
    double x_tilt_deg, y_tilt_deg, z_rotation_deg, shift_angstrom[2];
    firn_tilt_frame frame;
} drawn_frame;

/* Rows rise in tilt. The dose goes to the middle one first, and then to each side in turn. */
static int place_in_time(const firn_simulation *simulation, int frame)
{
    int steps = frame - (simulation->tilt_count - 1) / 2;
    return steps > 0 ? 2 * steps - 1 : -2 * steps;
}

static drawn_frame draw_frame(const firn_simulation *simulation, int64_t series, int f)
{
    firn_draw_key key = firn_truth_key(simulation, FIRN_OF_FRAME, series * FIRN_MOST_TILTS + f);
    firn_complex turn = firn_random_normal_pair(key, 0), shift = firn_random_normal_pair(key, 1);
    double reach = SHIFT_BOXES * simulation->box_px * simulation->pixel_angstrom;
    int steps = f - (simulation->tilt_count - 1) / 2;
    drawn_frame drawn = {ALIGNMENT_DEG * turn.re, simulation->tilt_step_deg * steps,
                         AXIS_DEG + ALIGNMENT_DEG * turn.im,
                         .shift_angstrom = {reach * shift.re, reach * shift.im}};
    firn_defocus defocus = firn_truth_micrograph_defocus(simulation, series);
    double change = DEFOCUS_ANGSTROM * firn_random_normal_pair(key, 2).re;
    defocus.defocus_u_angstrom += change;
    defocus.defocus_v_angstrom += change;
    defocus.scale = cos(drawn.y_tilt_deg * FIRN_RAD_PER_DEG); /* the ice grows thicker */
    drawn.frame = (firn_tilt_frame){
        firn_tilt_rotation(drawn.x_tilt_deg, drawn.y_tilt_deg, drawn.z_rotation_deg),
        {drawn.shift_angstrom[0] / simulation->pixel_angstrom,
         drawn.shift_angstrom[1] / simulation->pixel_angstrom},
        defocus,
        .dose_per_angstrom2 = simulation->dose_per_tilt * place_in_time(simulation, f)};
    return drawn;
}

int firn_tilts_image_px(const firn_simulation *simulation)
{
    double diagonal =
        hypot(firn_truth_micrograph_px(simulation), THICKNESS_BOXES * simulation->box_px);
    return 2 * (int)ceil((1.1 * diagonal + simulation->box_px / 2.0) / 2);
}

firn_tilted_truth firn_tilts_draw(const firn_simulation *simulation, int64_t id)
{
    firn_draw_key own = firn_truth_key(simulation, FIRN_OF_PARTICLE, id);
    firn_tilted_truth particle = {.truth = firn_truth_draw(simulation, id)};
    double pixel = simulation->pixel_angstrom, middle = firn_truth_micrograph_px(simulation) / 2.0;
    particle.origin_z_angstrom =
        simulation->shift_px * pixel * firn_random_normal_pair(own, DRAW_ORIGIN).re + 0.0;
    if (simulation->preferred_share == 0) /* a preferred view is one along the tomogram's z */
        particle.axes = firn_truth_any_angles(own, DRAW_AXES);
    double depth_px =
        (THICKNESS_BOXES - 1) * simulation->box_px * (firn_random_uniform(own, DRAW_DEPTH) - 0.5);
    particle.placement =
        (firn_placement){(int32_t)particle.truth.micrograph,
                         {pixel * (particle.truth.x_px - middle),
                          pixel * (particle.truth.y_px - middle), pixel * depth_px},
                         firn_euler_to_matrix(particle.axes)};
    return particle;
}

bool firn_tilts_show(const firn_simulation *simulation, int64_t id, int frame)
{
    firn_draw_key own = firn_truth_key(simulation, FIRN_OF_PARTICLE, id);
    return place_in_time(simulation, frame) == 0 ||
           firn_random_uniform(own, DRAW_FIRST_FLAG + (uint32_t)frame) >=
               simulation->lost_tilt_share;
}

firn_truth firn_tilts_view(const firn_simulation *simulation, const firn_tilted_truth *particle,
                           int frame, int corner_px[2])
{
    firn_truth view = particle->truth;
    drawn_frame drawn = draw_frame(simulation, view.micrograph, frame);
    const firn_tilt_series series = {.pixel_angstrom = simulation->pixel_angstrom,
                                     .hand = HAND,
                                     .defocus_slope = 1,
                                     .shifts_from_centre = true,
                                     .frame_count = 1,
                                     .frames = &drawn.frame};
    firn_vector origin = {view.origin_x_angstrom, view.origin_y_angstrom,
                          particle->origin_z_angstrom};
    firn_vector centre = firn_placement_centre(&particle->placement, origin);
    firn_matrix projection = firn_matrix_product(&drawn.frame.rotation, &particle->placement.axes);
    firn_matrix own = firn_euler_to_matrix(view.angles),
                seen = firn_matrix_product(&projection, &own);
    firn_vector moved = firn_matrix_apply(&projection, origin);
    double origin_angstrom[2] = {moved.x, moved.y}, place_px[2];
    int side = firn_tilts_image_px(simulation);
    firn_frame_project(&series, 0, (const int[2]){side, side}, centre, place_px);
    for (int axis = 0; corner_px && axis < 2; axis++) {
        corner_px[axis] = (int)lround(place_px[axis]) - simulation->box_px / 2;
        origin_angstrom[axis] =
            (round(place_px[axis]) - place_px[axis]) * simulation->pixel_angstrom;
    }
    view.angles = firn_matrix_to_euler(&seen);
    view.origin_x_angstrom = origin_angstrom[0];
    view.origin_y_angstrom = origin_angstrom[1];
    view.defocus = firn_frame_defocus(&series, 0, centre);
    view.dose_per_angstrom2 = drawn.frame.dose_per_angstrom2;
    view.frame_number = frame + 1;
    return view;
}

/* ---- Files ---- */

FIRN_PRINTF(1, 2) static firn_simulated_name name_of(const char *format, ...)
{
    firn_simulated_name name;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    return name;
}

#define SERIES_NAME "TS_%03" PRId64

firn_simulated_name firn_tilts_stack_folder(int64_t series)
{
    return name_of(FIRN_SIMULATED_STACKS "/" SERIES_NAME, series + 1);
}

static firn_simulated_name particle_name(const firn_simulation *simulation, int64_t id)
{
    return name_of(SERIES_NAME "/%" PRId64, id / simulation->per_micrograph + 1,
                   id % simulation->per_micrograph + 1);
}

firn_simulated_name firn_tilts_stack_name(const firn_simulation *simulation, int64_t id)
{
    return name_of(FIRN_SIMULATED_STACKS "/%s_stack2d.mrcs", particle_name(simulation, id).text);
}

firn_simulated_name firn_tilts_image_name(int64_t series, int frame)
{
    return name_of(FIRN_SIMULATED_SERIES "/" SERIES_NAME "_%03d.mrc", series + 1, frame + 1);
}

static void describe_particle(const firn_simulation *simulation, bool complete, int64_t id,
                              firn_table *table)
{
    firn_tilted_truth particle = firn_tilts_draw(simulation, id);
    bool visible[FIRN_MOST_TILTS];
    for (int f = 0; f < simulation->tilt_count; f++)
        visible[f] = firn_tilts_show(simulation, id, f);
    firn_table_set_text(table, "rlnImageName", id, firn_tilts_stack_name(simulation, id).text);
    firn_table_set_text(table, "rlnTomoName", id,
                        name_of(SERIES_NAME, particle.truth.micrograph + 1).text);
    firn_table_set_text(table, "rlnTomoParticleName", id, particle_name(simulation, id).text);
    firn_placement_set_visible(table, id, visible, simulation->tilt_count);
    firn_placement_set_position(table, id, particle.placement.position);
    firn_placement_set_axes(table, id, particle.axes);
    if (complete)
        firn_table_set_real(table, "rlnOriginZAngst", id, particle.origin_z_angstrom);
}

firn_status firn_tilts_describe(const firn_simulation *simulation, bool complete, firn_star *star,
                                firn_error *err)
{
    static const char *const of_micrographs[] = {"rlnMicrographName", "rlnDefocusU",
                                                 "rlnDefocusV",       "rlnDefocusAngle",
                                                 "rlnCoordinateX",    "rlnCoordinateY"};
    FIRN_TRY(firn_star_check(star, err));
    firn_table *optics = firn_star_find(star, "optics"), *table = firn_star_find(star, "particles");
    for (int g = 0; g < simulation->optics_count; g++) {
        firn_table_set_real(optics, "rlnTomoTiltSeriesPixelSize", g, simulation->pixel_angstrom);
        firn_table_set_real(optics, "rlnTomoSubtomogramBinning", g, 1);
        firn_table_set_integer(optics, "rlnCtfDataAreCtfPremultiplied", g,
                               !simulation->dont_premultiply);
    }
    for (size_t i = 0; i < sizeof of_micrographs / sizeof *of_micrographs; i++)
        firn_table_remove(table, of_micrographs[i]);
    for (int64_t id = 0; id < simulation->particle_count; id++)
        describe_particle(simulation, complete, id, table);
    return firn_star_mark_tilt_stacks(star, err);
}

static firn_status write_in_folder(const firn_simulation *simulation, firn_star *star,
                                   const char *name, firn_error *err)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", simulation->folder, name);
    firn_status status = firn_star_write(star, path, err);
    firn_star_free(star);
    return status;
}

static firn_status write_series(const firn_simulation *simulation, int64_t series, const char *name,
                                firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    firn_table *table =
        firn_star_add_loop(star, name_of(SERIES_NAME, series + 1).text, simulation->tilt_count);
    for (int f = 0; f < simulation->tilt_count; f++) {
        drawn_frame drawn = draw_frame(simulation, series, f);
        const firn_defocus *defocus = &drawn.frame.defocus;
        firn_table_set_text(table, "rlnMicrographName", f,
                            simulation->micrographs ? firn_tilts_image_name(series, f).text
                                                    : FIRN_SIMULATED_PLACEHOLDER);
        firn_table_set_real(table, "rlnMicrographPreExposure", f, drawn.frame.dose_per_angstrom2);
        firn_table_set_real(table, "rlnTomoNominalStageTiltAngle", f, drawn.y_tilt_deg);
        firn_table_set_real(table, "rlnDefocusU", f, defocus->defocus_u_angstrom);
        firn_table_set_real(table, "rlnDefocusV", f, defocus->defocus_v_angstrom);
        firn_table_set_real(table, "rlnDefocusAngle", f, defocus->defocus_angle_deg);
        firn_table_set_real(table, "rlnCtfScalefactor", f, defocus->scale);
        firn_table_set_real(table, "rlnTomoXTilt", f, drawn.x_tilt_deg);
        firn_table_set_real(table, "rlnTomoYTilt", f, drawn.y_tilt_deg);
        firn_table_set_real(table, "rlnTomoZRot", f, drawn.z_rotation_deg);
        firn_table_set_real(table, "rlnTomoXShiftAngst", f, drawn.shift_angstrom[0]);
        firn_table_set_real(table, "rlnTomoYShiftAngst", f, drawn.shift_angstrom[1]);
    }
    return write_in_folder(simulation, star, name, err);
}

static firn_simulated_name table_name(int64_t series)
{
    return name_of(FIRN_SIMULATED_SERIES "/" SERIES_NAME ".star", series + 1);
}

firn_status firn_tilts_write_tomograms(const firn_simulation *simulation, firn_error *err)
{
    int64_t count = firn_truth_micrograph_count(simulation);
    for (int64_t s = 0; s < count; s++)
        FIRN_TRY(write_series(simulation, s, table_name(s).text, err));
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    firn_table *table = firn_star_add_loop(star, "global", count);
    for (int64_t s = 0; s < count; s++) {
        firn_table_set_text(table, "rlnTomoName", s, name_of(SERIES_NAME, s + 1).text);
        firn_table_set_text(table, "rlnTomoTiltSeriesStarFile", s, table_name(s).text);
        firn_table_set_text(table, "rlnOpticsGroupName", s,
                            name_of("opticsGroup%" PRId64, s % simulation->optics_count + 1).text);
        firn_table_set_real(table, "rlnVoltage", s, simulation->voltage_kv);
        firn_table_set_real(table, "rlnSphericalAberration", s,
                            simulation->spherical_aberration_mm);
        firn_table_set_real(table, "rlnAmplitudeContrast", s, simulation->amplitude_contrast);
        firn_table_set_real(table, "rlnMicrographOriginalPixelSize", s, simulation->pixel_angstrom);
        firn_table_set_real(table, "rlnTomoTiltSeriesPixelSize", s, simulation->pixel_angstrom);
        firn_table_set_real(table, "rlnTomoHand", s, HAND);
        firn_table_set_integer(table, "rlnTomoSizeX", s, firn_truth_micrograph_px(simulation));
        firn_table_set_integer(table, "rlnTomoSizeY", s, firn_truth_micrograph_px(simulation));
        firn_table_set_integer(table, "rlnTomoSizeZ", s, THICKNESS_BOXES * simulation->box_px);
    }
    return write_in_folder(simulation, star, "tomograms.star", err);
}
