/* How the priors of segments follow an iteration. */
#include "base/alloc.h"
#include "base/sort.h"
#include "geometry/neighbourhood.h"
#include "methods/helix/offsets.h"
#include "methods/helix/segments.h"

/* What a segment tells its neighbours, in the polarity of the priors, and what it learns. */
typedef struct {
    int64_t id;
    double track_angstrom;
    firn_vector axis;
    double rot_deg, turn_deg_per_angstrom;
    double place_angstrom; /* the track length less the offset along the axis */
    double across_angstrom;
    bool opposed;
    double rot_prior_deg[2]; /* if rot turns with the twist, or against it */
} neighbour;

typedef struct {
    double weight, across_angstrom;
    firn_vector axis;
    double rot_cos[2], rot_sin[2];
} local_sums;

static int compare_tracks(const void *left, const void *right)
{
    const neighbour *a = left, *b = right;
    if (a->track_angstrom != b->track_angstrom)
        return FIRN_ORDER(a->track_angstrom, b->track_angstrom);
    return FIRN_ORDER(a->id, b->id);
}

/* Along one of start_count strands, which turn more slowly than the helix of single subunits. */
static double turn_rate(firn_helix helix, int start_count)
{
    if (helix.twist_deg == 0)
        return 0;
    double twist_deg = start_count * helix.twist_deg;
    if (start_count > 1)
        twist_deg = firn_wrap_deg(twist_deg);
    return twist_deg / (start_count * helix.rise_angstrom);
}

static neighbour describe(const firn_helix_options *options, const firn_smoothing *smoothing,
                          int64_t id, const firn_segment_pose *pose, const firn_segment *segment)
{
    firn_euler angles = pose->angles;
    firn_offset offset = firn_offset_to_filament(angles.psi_deg, pose->origin);
    firn_vector axis = firn_viewing_direction(angles.psi_deg, angles.tilt_deg);
    bool opposed = !isnan(segment->prior.psi_deg) &&
                   firn_psis_are_opposed(angles.psi_deg, segment->prior.psi_deg);
    double sign = opposed ? -1 : 1;
    firn_helix helix = smoothing->helices[pose->class_index > 0 ? pose->class_index : 0];
    return (neighbour){.id = id,
                       .track_angstrom = segment->track_angstrom,
                       .axis = {sign * axis.x, sign * axis.y, sign * axis.z},
                       .rot_deg = angles.rot_deg,
                       .turn_deg_per_angstrom = turn_rate(helix, options->start_count),
                       .place_angstrom = segment->track_angstrom - sign * offset.x_angstrom,
                       .across_angstrom = sign * offset.y_angstrom,
                       .opposed = opposed};
}

/* Rots that differ by the point group are the same, so the circle is 360 / fold degrees long. */
static void add_neighbour(const neighbour *self, const neighbour *other, double sigma_angstrom,
                          int fold, local_sums *sums)
{
    double distance = (other->track_angstrom - self->track_angstrom) / sigma_angstrom;
    double weight = exp(-0.5 * distance * distance);
    double turn_deg = other->turn_deg_per_angstrom * (other->place_angstrom - self->place_angstrom);
    sums->weight += weight;
    sums->across_angstrom += weight * other->across_angstrom;
    sums->axis.x += weight * other->axis.x;
    sums->axis.y += weight * other->axis.y;
    sums->axis.z += weight * other->axis.z;
    for (int sense = 0; sense < 2; sense++) {
        double angle = fold * (other->rot_deg + (sense ? turn_deg : -turn_deg)) * FIRN_RAD_PER_DEG;
        sums->rot_cos[sense] += weight * cos(angle);
        sums->rot_sin[sense] += weight * sin(angle);
    }
}

static void adopt_means(const firn_helix_options *options, const firn_smoothing *smoothing,
                        const local_sums *sums, neighbour *self, firn_segment_pose *pose,
                        firn_segment *segment)
{
    firn_vector axis = sums->axis;
    segment->prior.psi_deg = atan2(axis.y, axis.x) / FIRN_RAD_PER_DEG;
    if (!options->keep_tilt_prior)
        segment->prior.tilt_deg = atan2(hypot(axis.x, axis.y), axis.z) / FIRN_RAD_PER_DEG;
    for (int sense = 0; sense < 2; sense++)
        self->rot_prior_deg[sense] = atan2(sums->rot_sin[sense], sums->rot_cos[sense]) /
                                     (smoothing->axial_fold * FIRN_RAD_PER_DEG);

    double across = sums->across_angstrom / sums->weight;
    if (fabs(self->across_angstrom - across) >
        FIRN_CUT_OFF_SIGMAS * smoothing->sigma_offset_angstrom) {
        firn_offset offset = firn_offset_to_filament(pose->angles.psi_deg, pose->origin);
        offset.y_angstrom = self->opposed ? -across : across;
        pose->origin = firn_offset_to_image(pose->angles.psi_deg, offset);
    }
}

/* Decides which way rot runs along the filament, and how sure its polarity is. */
static void settle_filament(const neighbour *all, int64_t count, int fold, firn_segment *segments)
{
    double misfit_deg[2] = {0, 0}, opposed = 0;
    for (int64_t i = 0; i < count; i++) {
        opposed += all[i].opposed;
        for (int sense = 0; sense < 2; sense++)
            misfit_deg[sense] +=
                fabs(remainder(all[i].rot_deg - all[i].rot_prior_deg[sense], 180.0 / fold));
    }
    bool reversed = misfit_deg[1] < misfit_deg[0];
    double share = (opposed + 1) / ((double)count + 2);
    for (int64_t i = 0; i < count; i++) {
        firn_segment *segment = &segments[all[i].id];
        segment->prior.rot_deg = all[i].rot_prior_deg[reversed];
        if (reversed)
            segment->track_angstrom = 0 - segment->track_angstrom;
        if (share > 0.5)
            segment->flip_ratio = 1 - share;
    }
}

static void smooth_filament(const firn_helix_options *options, const firn_smoothing *smoothing,
                            neighbour *all, int64_t count, firn_segment_pose *poses,
                            firn_segment *segments)
{
    /* As in RELION, this width in pixels is taken for angstrom. */
    double sigma = options->sigma_distance * smoothing->box_px, reach = FIRN_CUT_OFF_SIGMAS * sigma;
    qsort(all, (size_t)count, sizeof *all, compare_tracks);
    for (int64_t i = 0, first = 0; i < count; i++) {
        local_sums sums = {0};
        while (all[i].track_angstrom - all[first].track_angstrom > reach)
            first++;
        for (int64_t j = first; j < count && all[j].track_angstrom - all[i].track_angstrom <= reach;
             j++)
            add_neighbour(&all[i], &all[j], sigma, smoothing->axial_fold, &sums);
        adopt_means(options, smoothing, &sums, &all[i], &poses[all[i].id], &segments[all[i].id]);
    }
    settle_filament(all, count, smoothing->axial_fold, segments);
}

static void follow(double angle_deg, double *prior_deg)
{
    if (!isnan(*prior_deg))
        *prior_deg = angle_deg;
}

firn_status firn_segments_refresh(const firn_filaments *filaments,
                                  const firn_helix_options *options,
                                  const firn_smoothing *smoothing, firn_segment_pose *poses,
                                  firn_segment *segments, firn_error *err)
{
    int64_t count = filaments->starts[filaments->count];
    if (!(options->sigma_distance > 0)) {
        for (int64_t id = 0; id < count; id++) {
            follow(poses[id].angles.rot_deg, &segments[id].prior.rot_deg);
            follow(poses[id].angles.psi_deg, &segments[id].prior.psi_deg);
            if (!options->keep_tilt_prior)
                follow(poses[id].angles.tilt_deg, &segments[id].prior.tilt_deg);
        }
        return FIRN_OK;
    }
    neighbour *all = NULL;
    FIRN_TRY(FIRN_ALLOCATE(all, count, err));
#pragma omp parallel for schedule(dynamic, 16)
    for (int64_t f = 0; f < filaments->count; f++) {
        int64_t first = filaments->starts[f], end = filaments->starts[f + 1];
        for (int64_t i = first; i < end; i++) {
            int64_t id = filaments->members[i];
            all[i] = describe(options, smoothing, id, &poses[id], &segments[id]);
        }
        smooth_filament(options, smoothing, all + first, end - first, poses, segments);
    }
    free(all);
    return FIRN_OK;
}
