#include "methods/states/compare.h"

#include "base/alloc.h"
#include "engine/particle.h"
#include "volume/alignment/fit.h"

/* Nearer than this, over a fifth of the particles would go to the wrong state. Sorting noise by its
 * likeness to a map sustains no more than 1.6, the distance between the halves of a Gaussian. */
#define LEAST_SEPARATION 1.7

/* Of the length of a particle's signal. Errors of interpolation and of the CTF differ this much
 * between views, which shows in strong particles. */
#define LEAST_RELATIVE_SEPARATION 0.05

/* Maps that correlate less when they are laid on each other are not compared further. */
#define LEAST_FIT 0.85

/* A state is a copy if the move leaves no more than this part of its separation. Should it differ
 * after all, it is split off again in the common frame. */
#define MOST_LEFT 0.4

/* The maps are [state][half]. */
enum { MAP_COUNT = 4, TERM_COUNT = FIRN_TERMS_WITH_MEAN + MAP_COUNT, SAMPLE_SIZE = 128 };

/* Means over the particles. */
typedef struct {
    double between[2][2]; /* products of the halves' differences */
    double signal;
} pair_means;

static void add_particle(const float *products, double weight, pair_means *means)
{
    firn_projected p;
    firn_project_out_pose(products, MAP_COUNT, &p);
    for (int a = 0; a < MAP_COUNT; a++)
        for (int b = 0; b < MAP_COUNT; b++)
            means->between[a % 2][b % 2] +=
                (a / 2 == b / 2 ? weight : -weight) * firn_projected_product(&p, a, b);
    means->signal += weight * products[firn_triangle_index(FIRN_TERM_MEAN, FIRN_TERM_MEAN)];
}

/* Adds the mean over a sample of one state's particles, times a weight. */
static firn_status add_sample(firn_sorting *sorting, int state, const firn_posed_terms *terms,
                              double weight, pair_means *means, firn_error *err)
{
    firn_subset all = firn_sorting_list(sorting, state, FIRN_BOTH_HALVES);
    int64_t ids[SAMPLE_SIZE], count = firn_least(all.count, SAMPLE_SIZE);
    float products[SAMPLE_SIZE][TERM_COUNT * (TERM_COUNT + 1) / 2];
    for (int64_t i = 0; i < count; i++)
        ids[i] = all.ids[i * all.count / count];
    FIRN_TRY(firn_aligned_multiply(sorting->input.set, (firn_subset){count, ids}, terms,
                                   &products[0][0], err));
    for (int64_t i = 0; i < count; i++)
        add_particle(products[i], weight / (double)count, means);
    return FIRN_OK;
}

static firn_posed_terms terms_of(const firn_sorting *sorting, int larger, int smaller)
{
    firn_posed_terms terms =
        firn_aligned_terms(sorting->input.set, sorting->input.last_shell,
                           &sorting->fine[2 * larger], &sorting->coarse[2 * larger], 0, 1);
    terms.map_count = MAP_COUNT;
    for (int m = 0; m < MAP_COUNT; m++)
        terms.maps[m] =
            firn_spectrum_in(&sorting->coarse[2 * (m < 2 ? larger : smaller) + m % 2], 0);
    return terms;
}

static firn_state_contrast judge(const pair_means *means)
{
    double common = fmax(means->between[0][1], 0), separation = sqrt(common);
    double correlation = common / sqrt(fmax(means->between[0][0] * means->between[1][1], 1e-30));
    bool is_distinct =
        separation >= fmax(LEAST_SEPARATION, LEAST_RELATIVE_SEPARATION * sqrt(means->signal)) &&
        correlation >= FIRN_LEAST_CONTRAST_CORRELATION;
    return (firn_state_contrast){separation, correlation, is_distinct};
}

firn_status firn_compare_states(firn_sorting *sorting, int larger, int smaller,
                                firn_state_contrast *contrast, firn_error *err)
{
    firn_posed_terms terms = terms_of(sorting, larger, smaller);
    pair_means means = {0};
    FIRN_TRY(add_sample(sorting, larger, &terms, 0.5, &means, err));
    FIRN_TRY(add_sample(sorting, smaller, &terms, 0.5, &means, err));
    *contrast = judge(&means);
    contrast->is_distinct &= sorting->states[smaller].particle_count >= FIRN_FEWEST_IN_STATE;
    return FIRN_OK;
}

/* ---- In another frame ---- */

typedef struct {
    bool is_found;
    firn_map_motion motion;
} frame_change;

/* On the leader. A motion that the poses' derivatives cover counts as none. */
static firn_status find_change(const firn_sorting *sorting, int larger, int smaller,
                               frame_change *change, firn_error *err)
{
    const firn_aligned *set = sorting->input.set;
    firn_map_grid grid = {set->box_px, set->pixel_angstrom};
    firn_fit_search search = {.keeps_hand = true};
    firn_fit fit;
    firn_status status = firn_fit_find(sorting->states[smaller].maps, grid,
                                       sorting->states[larger].maps, grid, &search, &fit, err);
    if (status != FIRN_OK)
        return status == FIRN_BAD_INPUT ? FIRN_OK : status; /* a map without features */
    const firn_matrix *turn = &fit.motion.matrix;
    const firn_vector *shift = &fit.motion.shift_angstrom;
    double turn_rad = sqrt(fmax(3 - turn->m[0][0] - turn->m[1][1] - turn->m[2][2], 0));
    double reach_angstrom = turn_rad * sorting->input.diameter_angstrom / 2 +
                            sqrt(shift->x * shift->x + shift->y * shift->y + shift->z * shift->z);
    *change = (frame_change){
        fit.correlation >= LEAST_FIT && reach_angstrom > set->pixel_angstrom / 2, fit.motion};
    return FIRN_OK;
}

static firn_status analyse_moved(const firn_sorting *sorting, int state, int half,
                                 const firn_map_motion *motion, firn_volumes *spectrum,
                                 firn_error *err)
{
    firn_aligned *set = sorting->input.set;
    firn_map_grid grid = {set->box_px, set->pixel_angstrom};
    float *moved = NULL;
    FIRN_TRY(firn_map_move(sorting->states[state].maps + half * set->voxel_count, grid, motion,
                           grid, &moved, err));
    firn_status status =
        firn_aligned_analyse(set, moved, 1, sorting->coarse[2 * state].grid, spectrum, err);
    free(moved);
    return status;
}

static void move_poses(const firn_sorting *sorting, int state, const firn_map_motion *motion)
{
    firn_matrix back = firn_matrix_transpose(&motion->matrix);
    for (int64_t id = 0; id < sorting->particle_count; id++) {
        firn_assignment *pose = &sorting->input.movable_poses[id];
        if (sorting->particles[id].state != state)
            continue;
        firn_matrix old = firn_euler_to_matrix(firn_assignment_angles(pose));
        firn_matrix turned = firn_matrix_product(&old, &back);
        firn_vector shift = firn_matrix_apply(&turned, motion->shift_angstrom);
        firn_matrix folded = firn_symmetry_fold(sorting->input.symmetry, &turned);
        firn_euler angles = firn_matrix_to_euler(&folded);
        pose->rot_deg = angles.rot_deg;
        pose->tilt_deg = angles.tilt_deg;
        pose->psi_deg = angles.psi_deg;
        pose->origin_x_angstrom += shift.x;
        pose->origin_y_angstrom += shift.y;
        if (sorting->input.set->input.data->particles->tilts)
            pose->origin_z_angstrom += shift.z;
    }
}

firn_status firn_bring_into_frame(firn_sorting *sorting, int larger, int smaller,
                                  firn_state_contrast *contrast, firn_error *err)
{
    firn_aligned *set = sorting->input.set;
    firn_team *team = set->input.team;
    frame_change change = {0};
    *contrast = (firn_state_contrast){.is_distinct = true};
    firn_status status =
        firn_team_leads(team) ? find_change(sorting, larger, smaller, &change, err) : FIRN_OK;
    FIRN_TRY(firn_aligned_agree(set, status, err));
    team->broadcast(team, FIRN_LEADER, &change, sizeof change);
    if (!change.is_found)
        return FIRN_OK;

    firn_volumes moved[2] = {0};
    firn_posed_terms terms = terms_of(sorting, larger, smaller);
    pair_means means = {0};
    for (int half = 0; half < 2 && status == FIRN_OK; half++) {
        status = analyse_moved(sorting, smaller, half, &change.motion, &moved[half], err);
        terms.maps[2 + half] = moved[half].buffer.memory;
    }
    status = firn_aligned_agree(set, status, err);
    if (status == FIRN_OK)
        status = add_sample(sorting, larger, &terms, 1, &means, err);
    firn_volumes_release(&moved[0]);
    firn_volumes_release(&moved[1]);
    FIRN_TRY(status);
    firn_state_contrast unmoved;
    FIRN_TRY(firn_compare_states(sorting, larger, smaller, &unmoved, err));
    *contrast = judge(&means);
    contrast->is_distinct &= contrast->separation > MOST_LEFT * unmoved.separation;
    if (!contrast->is_distinct)
        move_poses(sorting, smaller, &change.motion);
    return FIRN_OK;
}
