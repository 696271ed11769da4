#include "geometry/neighbourhood.h"

#include <stdlib.h>

#include "base/sort.h"
#include "geometry/healpix.h"

/* Widens bounds that only decide where to look, so that rounding loses no candidate. */
#define SLACK_RAD 1e-7

/* Which difference between a direction and the centre the Gaussian is in. */
typedef enum { BOTH_ANGLES, ROT_ALONE, TILT_ALONE } measure;

typedef struct {
    const firn_directions *directions;
    measure measure;
    double rot_rad, tilt_rad; /* of the centre */
    firn_vector centre;
    double sigma_rad;
    firn_candidate_list *list;
} query;

void firn_candidate_list_release(firn_candidate_list *list)
{
    free(list->items);
    *list = (firn_candidate_list){0};
}

void firn_candidate_list_append(firn_candidate_list *list, int32_t index, double log_weight)
{
    if (log_weight == -INFINITY || list->out_of_memory)
        return;
    if (list->count == list->capacity) {
        int64_t capacity = 2 * list->capacity + 256;
        firn_candidate *items = realloc(list->items, (size_t)capacity * sizeof *items);
        list->out_of_memory = !items;
        if (!items)
            return;
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = (firn_candidate){index, (float)log_weight};
}

firn_status firn_candidate_list_normalise(firn_candidate_list *list, int64_t first, firn_error *err)
{
    if (list->out_of_memory) {
        list->out_of_memory = false;
        list->count = first;
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory listing a local search");
    }
    double total = 0;
    for (int64_t i = first; i < list->count; i++)
        total += expf(list->items[i].prior);
    double log_total = log(total);
    for (int64_t i = first; i < list->count; i++)
        list->items[i].prior = (float)(list->items[i].prior - log_total);
    return FIRN_OK;
}

static firn_status append_all(firn_candidate_list *list, int32_t count, firn_error *err)
{
    int64_t first = list->count;
    for (int32_t i = 0; i < count; i++)
        firn_candidate_list_append(list, i, 0);
    return firn_candidate_list_normalise(list, first, err);
}

/* ---- Both angles: a cap around each symmetry mate of the centre, ring by ring ---- */

/* The mates of the centre whose caps reach the asymmetric unit. */
typedef struct {
    int count;
    firn_vector vectors[2 * FIRN_LARGEST_FOLD];
} mate_list;

/* Caps may overlap. A direction belongs to its nearest mate, and among equals to the first. */
static bool belongs_to(const mate_list *mates, int mate, firn_vector direction)
{
    int nearest = 0;
    double best = -2;
    for (int i = 0; i < mates->count; i++) {
        double closeness = firn_vector_dot(mates->vectors[i], direction);
        if (closeness > best) {
            best = closeness;
            nearest = i;
        }
    }
    return nearest == mate;
}

static void search_ring(query *q, const mate_list *mates, int mate, const firn_ring *ring,
                        double middle_rad, double half_width_rad)
{
    int length = 4 * ring->quarter;
    double step_rad = 2 * FIRN_PI / length;
    int first = (int)ceil((middle_rad - half_width_rad) / step_rad - ring->phase);
    int last = (int)floor((middle_rad + half_width_rad) / step_rad - ring->phase);
    for (int i = first; i <= last && i < first + length; i++) {
        int position = i < 0 ? i + length : i >= length ? i - length : i;
        int32_t index = firn_directions_find(q->directions, firn_ring_pixel(ring, position));
        if (index < 0)
            continue;
        double rot = (position + ring->phase) * step_rad;
        firn_vector d = {ring->sin_tilt * cos(rot), ring->sin_tilt * sin(rot), ring->cos_tilt};
        if (mates->count == 1 || belongs_to(mates, mate, d))
            firn_candidate_list_append(
                q->list, index,
                firn_log_prior(firn_vector_angle_rad(d, mates->vectors[mate]), q->sigma_rad));
    }
}

static void search_cap(query *q, const mate_list *mates, int mate, double radius_rad)
{
    int order = q->directions->healpix_order, ring_count = (4 << order) - 1;
    firn_vector centre = mates->vectors[mate];
    double sin_tilt = sqrt(centre.x * centre.x + centre.y * centre.y);
    double tilt = atan2(sin_tilt, centre.z), rot = atan2(centre.y, centre.x);
    double cos_radius = cos(radius_rad);
    int first = (int)ceil(firn_healpix_ring_at(order, fmax(tilt - radius_rad, 0)));
    int last = (int)floor(firn_healpix_ring_at(order, fmin(tilt + radius_rad, FIRN_PI)));
    for (int number = first > 1 ? first : 1; number <= last && number <= ring_count; number++) {
        firn_ring ring = firn_healpix_ring(order, number);
        /* The law of cosines gives the cap's half width in rot as acos(needed / swing). */
        double needed = cos_radius - ring.cos_tilt * centre.z, swing = ring.sin_tilt * sin_tilt;
        if (needed <= -swing)
            search_ring(q, mates, mate, &ring, rot, FIRN_PI + SLACK_RAD);
        else if (needed <= swing)
            search_ring(q, mates, mate, &ring, rot, acos(needed / swing));
    }
}

static void search_caps(query *q)
{
    const firn_symmetry *symmetry = q->directions->symmetry;
    double radius_rad = fmin(FIRN_CUT_OFF_SIGMAS * q->sigma_rad + SLACK_RAD, FIRN_PI);
    mate_list mates;
    mates.count = 0;
    for (int g = 0; g < symmetry->order; g++) {
        firn_vector mate = firn_matrix_apply(&symmetry->operators[g], q->centre);
        if (firn_symmetry_depth(symmetry, mate) >= -radius_rad)
            mates.vectors[mates.count++] = mate;
    }
    for (int mate = 0; mate < mates.count; mate++)
        search_cap(q, &mates, mate, radius_rad);
}

/* ---- Any measure: down the tree of nested pixels ---- */

/* A lower bound on the difference from the centre, for all directions within radius_rad of one. */
static double bound_for_mate(const query *q, firn_vector d, double radius_rad)
{
    if (q->measure == TILT_ALONE)
        return fabs(atan2(sqrt(d.x * d.x + d.y * d.y), d.z) - q->tilt_rad) - radius_rad;
    return asin(fmin(1, fabs(d.y * cos(q->rot_rad) - d.x * sin(q->rot_rad)))) - radius_rad;
}

/* The same over all symmetry mates. With a radius of 0 it is the difference itself. */
static double bound(const query *q, firn_vector direction, double radius_rad)
{
    const firn_symmetry *symmetry = q->directions->symmetry;
    firn_vector nearest = direction;
    double least = INFINITY;
    for (int g = 0; g < symmetry->order; g++) {
        firn_vector mate = firn_matrix_apply(&symmetry->operators[g], direction);
        if (q->measure != BOTH_ANGLES)
            least = fmin(least, bound_for_mate(q, mate, radius_rad));
        else if (firn_vector_dot(mate, q->centre) > firn_vector_dot(nearest, q->centre))
            nearest = mate;
    }
    if (q->measure == BOTH_ANGLES)
        return firn_vector_angle_rad(nearest, q->centre) - radius_rad;
    return least;
}

typedef struct {
    int32_t pixel;
    int32_t first; /* the index of its first listed descendant */
    double bound_rad;
} branch;

/* Keeps those of `count` consecutive pixels that have listed descendants, most promising first. */
static int open_branches(const query *q, int order, int32_t first_pixel, int count, branch *open)
{
    int shift = 2 * (q->directions->healpix_order - order), open_count = 0;
    double radius_rad = shift > 0 ? firn_healpix_radius_rad(order) + SLACK_RAD : 0;
    for (int32_t pixel = first_pixel; pixel < first_pixel + count; pixel++) {
        int32_t first = firn_directions_before(q->directions, pixel << shift);
        if (firn_directions_before(q->directions, (pixel + 1) << shift) == first)
            continue;
        branch next = {pixel, first, bound(q, firn_healpix_vector(order, pixel), radius_rad)};
        int place = open_count++;
        for (; place > 0 && open[place - 1].bound_rad > next.bound_rad; place--)
            open[place] = open[place - 1];
        open[place] = next;
    }
    return open_count;
}

static void search_tree(query *q, int order, int32_t first_pixel, int count)
{
    branch open[FIRN_HEALPIX_FACES];
    int open_count = open_branches(q, order, first_pixel, count, open);
    for (int i = 0; i < open_count && open[i].bound_rad < FIRN_CUT_OFF_SIGMAS * q->sigma_rad; i++) {
        if (order == q->directions->healpix_order)
            firn_candidate_list_append(q->list, open[i].first,
                                       firn_log_prior(open[i].bound_rad, q->sigma_rad));
        else
            search_tree(q, order + 1, 4 * open[i].pixel, 4);
    }
}

/* Improves best. Of directions that are equally near but for rounding, the first listed wins. */
static void find_nearest(const query *q, int order, int32_t first_pixel, int count, branch *best)
{
    const double tie_rad = 1e-12;
    branch open[FIRN_HEALPIX_FACES];
    int open_count = open_branches(q, order, first_pixel, count, open);
    for (int i = 0; i < open_count && open[i].bound_rad <= best->bound_rad + tie_rad; i++) {
        if (order < q->directions->healpix_order)
            find_nearest(q, order + 1, 4 * open[i].pixel, 4, best);
        else if (open[i].bound_rad < best->bound_rad - tie_rad || open[i].first < best->first)
            *best = open[i];
    }
}

static firn_status check_centre(double angle_deg, firn_error *err)
{
    if (!isfinite(angle_deg))
        return firn_fail(err, FIRN_NUMERIC_ERROR, "the centre of a local search is not finite");
    return FIRN_OK;
}

firn_status firn_local_directions(const firn_directions *directions, firn_euler centre,
                                  double sigma_rot_deg, double sigma_tilt_deg,
                                  firn_candidate_list *list, firn_error *err)
{
    bool has_rot = sigma_rot_deg > 0, has_tilt = sigma_tilt_deg > 0;
    if (!has_rot && !has_tilt)
        return append_all(list, directions->count, err);
    FIRN_TRY(check_centre(centre.rot_deg + centre.tilt_deg, err));

    /* A tilt outside 0 to 180 degrees is the opposite tilt on the other side of the pole. */
    double tilt_deg = firn_wrap_deg(centre.tilt_deg);
    query q = {.directions = directions,
               .measure = !has_tilt ? ROT_ALONE
                          : has_rot ? BOTH_ANGLES
                                    : TILT_ALONE,
               .rot_rad = centre.rot_deg * FIRN_RAD_PER_DEG,
               .tilt_rad = fabs(tilt_deg) * FIRN_RAD_PER_DEG,
               .centre = firn_viewing_direction(centre.rot_deg, centre.tilt_deg),
               .sigma_rad = fmax(sigma_rot_deg, sigma_tilt_deg) * FIRN_RAD_PER_DEG,
               .list = list};
    int64_t first = list->count;
    if (q.measure == BOTH_ANGLES)
        search_caps(&q);
    else
        search_tree(&q, 0, 0, FIRN_HEALPIX_FACES);
    if (list->count == first) {
        branch nearest = {.bound_rad = INFINITY};
        find_nearest(&q, 0, 0, FIRN_HEALPIX_FACES, &nearest);
        firn_candidate_list_append(list, nearest.first, 0);
    }
    return firn_candidate_list_normalise(list, first, err);
}

/* ---- Relaxed symmetry ---- */

/* For a point on a ring of the grid, the nearest pixel is on that ring or on one next to it. */
static int32_t nearest_to_ring_point(const firn_directions *directions, firn_direction point)
{
    int order = directions->healpix_order, ring_count = (4 << order) - 1;
    int own = (int)round(firn_healpix_ring_at(order, atan2(point.sin_tilt, point.cos_tilt)));
    int32_t nearest = -1;
    double best = -2;
    for (int number = own > 1 ? own - 1 : 1; number <= own + 1 && number <= ring_count; number++) {
        firn_ring ring = firn_healpix_ring(order, number);
        double step_rad = FIRN_PI / 2 / ring.quarter;
        int position = (int)floor(point.rot_rad / step_rad - ring.phase + 0.5);
        double closeness = ring.cos_tilt * point.cos_tilt +
                           ring.sin_tilt * point.sin_tilt *
                               cos((position + ring.phase) * step_rad - point.rot_rad);
        int32_t index =
            firn_directions_find(directions, firn_ring_pixel(&ring, position % (4 * ring.quarter)));
        if (index >= 0 && closeness > best) {
            best = closeness;
            nearest = index;
        }
    }
    return nearest;
}

static int compare_candidates(const void *left, const void *right)
{
    const firn_candidate *a = left, *b = right;
    if (a->index != b->index)
        return FIRN_ORDER(a->index, b->index);
    return FIRN_ORDER(a->prior, b->prior);
}

static void merge_repeats(firn_candidate_list *list, int64_t first)
{
    firn_candidate *items = list->items;
    qsort(items + first, (size_t)(list->count - first), sizeof *items, compare_candidates);
    int64_t last = first;
    for (int64_t i = first + 1; i < list->count; i++) {
        if (items[i].index == items[last].index)
            items[last].prior = logf(expf(items[last].prior) + expf(items[i].prior));
        else
            items[++last] = items[i];
    }
    list->count = last + 1;
}

firn_status firn_relax_directions(const firn_directions *directions, int fold, int64_t first,
                                  firn_candidate_list *list, firn_error *err)
{
    for (int64_t i = first, end = list->count; i < end; i++) {
        firn_candidate own = list->items[i];
        firn_direction mate =
            firn_healpix_direction(directions->healpix_order, directions->pixels[own.index]);
        for (int turn = 1; turn < fold; turn++) {
            mate.rot_rad += 2 * FIRN_PI / fold;
            firn_candidate_list_append(list, nearest_to_ring_point(directions, mate), own.prior);
        }
    }
    merge_repeats(list, first);
    return firn_candidate_list_normalise(list, first, err);
}

/* ---- In-plane angles ---- */

firn_status firn_multimodal_psis(int psi_count, double centre_psi_deg, double sigma_psi_deg,
                                 int mode_count, firn_candidate_list *list, firn_error *err)
{
    if (!(sigma_psi_deg > 0))
        return append_all(list, psi_count, err);
    FIRN_TRY(check_centre(centre_psi_deg, err));

    /* In steps, and two turns ahead so that no index is negative. */
    double centre = (firn_wrap_deg(centre_psi_deg) + 720) * psi_count / 360;
    double sigma = sigma_psi_deg * psi_count / 360, period = (double)psi_count / mode_count;
    int64_t first = list->count, low = (int64_t)ceil(centre - period / 2), next = low;
    for (int mode = 0; mode < mode_count; mode++) {
        double middle = centre + mode * period, reach = FIRN_CUT_OFF_SIGMAS * sigma;
        int64_t end = mode + 1 < mode_count ? (int64_t)ceil(middle + period / 2) : low + psi_count;
        for (int64_t i = (int64_t)fmax((double)next, ceil(middle - reach));
             i < end && (double)i <= middle + reach; i++)
            firn_candidate_list_append(list, (int32_t)(i % psi_count),
                                       firn_log_prior((double)i - middle, sigma));
        next = end;
    }
    if (list->count == first)
        firn_candidate_list_append(list, (int32_t)((int64_t)ceil(centre - 0.5) % psi_count), 0);
    return firn_candidate_list_normalise(list, first, err);
}

firn_status firn_local_psis(int psi_count, double centre_psi_deg, double sigma_psi_deg,
                            firn_candidate_list *list, firn_error *err)
{
    return firn_multimodal_psis(psi_count, centre_psi_deg, sigma_psi_deg, 1, list, err);
}
