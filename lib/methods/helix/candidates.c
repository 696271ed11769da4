#include "methods/helix/candidates.h"

#include "geometry/healpix.h"

/* A flip ratio up to this leaves one polarity. */
#define NEGLIGIBLE_FLIP_RATIO 0.01

/* Widens bounds that only decide where to look, so that rounding loses no candidate. */
#define SLACK_DEG 1e-6

static double given_or(double value, double otherwise)
{
    return isnan(value) ? otherwise : value;
}

firn_helix_prior firn_helix_prior_for(const firn_segment *segment, firn_euler previous,
                                      firn_euler sigma, bool local)
{
    firn_euler centre = {given_or(segment->prior.rot_deg, previous.rot_deg),
                         given_or(segment->prior.tilt_deg, previous.tilt_deg),
                         given_or(segment->prior.psi_deg, previous.psi_deg)};
    if (!local) {
        double ratio = given_or(segment->flip_ratio, 0.5);
        return (firn_helix_prior){centre, sigma, true, ratio > NEGLIGIBLE_FLIP_RATIO ? ratio : 0};
    }
    /* A psi prior that has followed a reversal may come with a fixed tilt prior that has not. */
    bool opposed = firn_psis_are_opposed(previous.psi_deg, centre.psi_deg);
    double from_tilt = fabs(previous.tilt_deg - centre.tilt_deg);
    double from_supplement = fabs(previous.tilt_deg - (180 - centre.tilt_deg));
    bool left_behind =
        from_tilt > FIRN_CUT_OFF_SIGMAS * sigma.tilt_deg && from_supplement < from_tilt;
    if (opposed)
        centre.psi_deg = firn_wrap_deg(centre.psi_deg + 180);
    if (!isnan(segment->prior.tilt_deg) && (opposed || left_behind))
        centre.tilt_deg = 180 - centre.tilt_deg;
    return (firn_helix_prior){centre, sigma, false, 0};
}

/* A free angle has the same weight everywhere. */
static double log_weight(double difference_deg, double sigma_deg)
{
    return sigma_deg > 0 ? firn_log_prior(difference_deg, sigma_deg) : 0;
}

static firn_status check_centre(double angle_deg, firn_error *err)
{
    if (!isfinite(angle_deg))
        return firn_fail(err, FIRN_NUMERIC_ERROR, "the prior of a segment is not finite");
    return FIRN_OK;
}

/* ---- Directions ---- */

/* The mates of the centre that differ by turns about z alone. */
typedef struct {
    double rot_deg, tilt_deg, cos_tilt, sin_tilt;
} family;

typedef struct {
    const firn_directions *directions;
    int family_count, fold;
    family families[4]; /* of the centre, of a two-fold's image of it, and their supplements */
    double sigma_rot_deg, sigma_tilt_deg;
    firn_candidate_list *list;
} query;

static void add_family(query *q, firn_vector v, bool both_polarities)
{
    double sin_tilt = hypot(v.x, v.y), rot_deg = atan2(v.y, v.x) / FIRN_RAD_PER_DEG;
    double tilt_deg = atan2(sin_tilt, v.z) / FIRN_RAD_PER_DEG;
    q->families[q->family_count++] = (family){rot_deg, tilt_deg, v.z, sin_tilt};
    if (both_polarities)
        q->families[q->family_count++] = (family){rot_deg, 180 - tilt_deg, -v.z, sin_tilt};
}

static void find_families(query *q, const firn_helix_prior *prior)
{
    const firn_symmetry *symmetry = q->directions->symmetry;
    firn_vector centre = firn_viewing_direction(prior->centre.rot_deg, prior->centre.tilt_deg);
    add_family(q, centre, prior->both_polarities);
    for (int g = 0; g < symmetry->order; g++) {
        if (symmetry->operators[g].m[2][2] < 0) {
            add_family(q, firn_matrix_apply(&symmetry->operators[g], centre),
                       prior->both_polarities);
            break;
        }
    }
}

static double ring_tilt_deg(const firn_ring *ring)
{
    return atan2(ring->sin_tilt, ring->cos_tilt) / FIRN_RAD_PER_DEG;
}

static double rot_difference_deg(const query *q, int f, double rot_deg)
{
    return remainder(rot_deg - q->families[f].rot_deg, 360.0 / q->fold);
}

/* Among equals, the first. With a free rot, only the tilt counts. */
static int nearest_family(const query *q, const firn_ring *ring, double rot_deg)
{
    int nearest = 0;
    double best = -2;
    for (int f = 0; q->family_count > 1 && f < q->family_count; f++) {
        double turn =
            q->sigma_rot_deg > 0 ? cos(rot_difference_deg(q, f, rot_deg) * FIRN_RAD_PER_DEG) : 1;
        double closeness = ring->cos_tilt * q->families[f].cos_tilt +
                           ring->sin_tilt * q->families[f].sin_tilt * turn;
        if (closeness > best + 1e-15) {
            best = closeness;
            nearest = f;
        }
    }
    return nearest;
}

/* Takes the ring's positions from first to last that belong to the family and are in reach. */
static void search_arc(query *q, int f, const firn_ring *ring, int first, int last,
                       double tilt_weight)
{
    int length = 4 * ring->quarter;
    for (int i = first; i <= last; i++) {
        int position = (i % length + length) % length;
        int32_t index = firn_directions_find(q->directions, firn_ring_pixel(ring, position));
        if (index < 0)
            continue;
        double rot_deg = (position + ring->phase) * 360 / length, weight = tilt_weight;
        if (q->sigma_rot_deg > 0)
            weight += log_weight(rot_difference_deg(q, f, rot_deg), q->sigma_rot_deg);
        if (isfinite(weight) && nearest_family(q, ring, rot_deg) == f)
            firn_candidate_list_append(q->list, index, weight);
    }
}

static void search_ring(query *q, int f, const firn_ring *ring)
{
    double weight = log_weight(ring_tilt_deg(ring) - q->families[f].tilt_deg, q->sigma_tilt_deg);
    double half_width_deg = FIRN_CUT_OFF_SIGMAS * q->sigma_rot_deg + SLACK_DEG;
    double step_deg = 90.0 / ring->quarter;
    if (!isfinite(weight))
        return;
    if (!(q->sigma_rot_deg > 0) || half_width_deg + SLACK_DEG >= 180.0 / q->fold) {
        search_arc(q, f, ring, 0, 4 * ring->quarter - 1, weight);
        return;
    }
    for (int k = 0; k < q->fold; k++) {
        double middle_deg = q->families[f].rot_deg + 360.0 * k / q->fold;
        search_arc(q, f, ring, (int)ceil((middle_deg - half_width_deg) / step_deg - ring->phase),
                   (int)floor((middle_deg + half_width_deg) / step_deg - ring->phase), weight);
    }
}

static void search_families(query *q)
{
    int order = q->directions->healpix_order, ring_count = (4 << order) - 1;
    double reach_deg =
        q->sigma_tilt_deg > 0 ? FIRN_CUT_OFF_SIGMAS * q->sigma_tilt_deg + SLACK_DEG : 180;
    for (int f = 0; f < q->family_count; f++) {
        double low = fmax(q->families[f].tilt_deg - reach_deg, 0) * FIRN_RAD_PER_DEG;
        double high = fmin(q->families[f].tilt_deg + reach_deg, 180) * FIRN_RAD_PER_DEG;
        int first = (int)fmax(ceil(firn_healpix_ring_at(order, low)), 1);
        int last = (int)fmin(floor(firn_healpix_ring_at(order, high)), ring_count);
        for (int number = first; number <= last; number++) {
            firn_ring ring = firn_healpix_ring(order, number);
            search_ring(q, f, &ring);
        }
    }
}

/* Widens both Gaussians alike until they reach a direction, and keeps the nearest. Where rot is
 * free, that is all of the nearest ring. */
static void search_nearest(query *q, int64_t first)
{
    firn_candidate_list *list = q->list;
    double sigma_deg = firn_healpix_step_deg(q->directions->healpix_order) / FIRN_CUT_OFF_SIGMAS;
    /* Windows are square, so the last one may have missed a nearer direction beside it. */
    for (int finds = 0; finds < 2 && !list->out_of_memory; sigma_deg *= 1.5) {
        q->sigma_tilt_deg = sigma_deg;
        q->sigma_rot_deg = q->sigma_rot_deg > 0 ? sigma_deg : 0;
        list->count = first;
        search_families(q);
        finds += list->count > first;
    }
    float best = -INFINITY;
    for (int64_t i = first; i < list->count; i++)
        best = fmaxf(best, list->items[i].prior);
    int64_t kept = first;
    for (int64_t i = first; i < list->count; i++)
        if (list->items[i].prior >= best - 1e-6f)
            list->items[kept++] = (firn_candidate){list->items[i].index, 0};
    list->count = kept;
}

firn_status firn_helix_directions(const firn_directions *directions, const firn_helix_prior *prior,
                                  firn_candidate_list *list, firn_error *err)
{
    if (!(prior->sigma.rot_deg > 0 || prior->sigma.tilt_deg > 0))
        return firn_local_directions(directions, prior->centre, 0, 0, list, err);
    FIRN_TRY(check_centre(prior->centre.rot_deg + prior->centre.tilt_deg, err));
    query q = {.directions = directions,
               .fold = firn_helix_axial_fold(directions->symmetry),
               .sigma_rot_deg = prior->sigma.rot_deg,
               .sigma_tilt_deg = prior->sigma.tilt_deg,
               .list = list};
    int64_t first = list->count;
    find_families(&q, prior);
    search_families(&q);
    if (list->count == first)
        search_nearest(&q, first);
    return firn_candidate_list_normalise(list, first, err);
}

/* ---- In-plane angles ---- */

firn_status firn_helix_psis(int psi_count, const firn_helix_prior *prior, firn_candidate_list *list,
                            firn_error *err)
{
    double sigma_deg = prior->sigma.psi_deg, ratio = prior->flip_ratio;
    if (!(sigma_deg > 0 && ratio > 0))
        return firn_local_psis(psi_count, prior->centre.psi_deg, sigma_deg, list, err);
    FIRN_TRY(check_centre(prior->centre.psi_deg, err));

    /* A polarity that the cut-off leaves without a sample gets its nearest, and stays open. */
    const double log_shares[2] = {log(1 - ratio), log(ratio)};
    double step_deg = 360.0 / psi_count;
    double reach_deg = fmin(fmax(FIRN_CUT_OFF_SIGMAS * sigma_deg, step_deg), 90) + SLACK_DEG;
    int64_t first = list->count;
    for (int mode = 0; mode < 2; mode++) {
        if (!isfinite(log_shares[mode]))
            continue;
        /* Two turns ahead, so that no index is negative. */
        double middle_deg = firn_wrap_deg(prior->centre.psi_deg) + 720 + 180 * mode;
        int64_t start = list->count, low = (int64_t)ceil((middle_deg - reach_deg) / step_deg);
        for (int64_t i = low; (double)i * step_deg <= middle_deg + reach_deg; i++) {
            double difference_deg = fabs((double)i * step_deg - middle_deg);
            double weight = log_shares[mode] + log_weight(difference_deg, sigma_deg);
            if (difference_deg < 90 + (mode ? -0.5 : 0.5) * SLACK_DEG)
                firn_candidate_list_append(list, (int32_t)(i % psi_count), weight);
        }
        if (list->count == start && (psi_count > 1 || start == first))
            firn_candidate_list_append(
                list, (int32_t)((int64_t)ceil(middle_deg / step_deg - 0.5) % psi_count),
                log_shares[mode] - 0.5 * FIRN_CUT_OFF_SIGMAS * FIRN_CUT_OFF_SIGMAS);
    }
    return firn_candidate_list_normalise(list, first, err);
}
