/* Picks of one micrograph or tomogram that coincide.
 *
 * Coordinates are often made up, or in another unit than the table suggests. Real copies form
 * small, isolated clusters, so these do not count: a micrograph whose picks all lie within one
 * particle, or are far too crowded; a long chain of picks; and close pairs that are no more
 * frequent than those a little further apart predict. */
#include <string.h>

#include "base/sort.h"
#include "io/particles/copies.h"
#include "io/particles/key_set.h"
#include "io/particles/steps.h"
#include "io/tomography/placements.h"

#define REACH_IN_DIAMETERS 0.1
#define SEGMENT_REACH_PX 0.5 /* neighbouring segments may be only a rise apart */
/* In reaches. The ring has eight times the area of the disc. */
#define RING_RADIUS 3
#define LONGEST_CLUSTER 5
enum { MOST_COMPARISONS_PER_PICK = 1000 };

typedef struct {
    double x, y, z; /* angstrom */
    int64_t id;
} pick;

typedef struct {
    const firn_particles *particles;
    firn_pool pool;
    const double *x_px, *y_px, *z_px; /* z is NULL in micrographs */
    bool in_angstrom;
    bool with_origins, helical;
    double *pixel_angstrom; /* [optics group]: of the coordinates */
    double diameter_angstrom;

    int32_t micrograph_count;
    int64_t *last, *previous; /* each micrograph's rows as a list, counted from 1 */
    pick *picks;              /* of one micrograph, by x */
    int64_t *cluster;         /* a forest over those */
    bool *too_long;

    int64_t *partner; /* [id]: a row that it coincides with, or itself */
    int64_t close_count, ring_count;
} survey;

static int compare_picks(const void *left, const void *right)
{
    const pick *a = left, *b = right;
    return a->x != b->x ? FIRN_ORDER(a->x, b->x) : FIRN_ORDER(a->id, b->id);
}

/* Along the axes of the coordinates. */
static firn_vector origin_of(const survey *s, int64_t id)
{
    const firn_particles *p = s->particles;
    firn_vector origin = {p->origin_x_angstrom[id], p->origin_y_angstrom[id], 0};
    if (!s->z_px)
        return origin;
    firn_matrix axes = firn_placement_axes(p->table, id);
    origin.z = p->origin_z_angstrom[id];
    return firn_matrix_apply(&axes, origin);
}

/* Lists a micrograph's picks and gives its pixel size. Returns 0 if they all lie in one particle.
 */
static int64_t list_picks(survey *s, int32_t micrograph, double *pixel_angstrom)
{
    const firn_particles *p = s->particles;
    double pixel = INFINITY, low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    int64_t count = 0;
    for (int64_t id = s->last[micrograph] - 1; id >= 0; id = s->previous[id] - 1) {
        const double place[2] = {s->x_px[id], s->y_px[id]};
        for (int axis = 0; axis < 2; axis++) {
            low[axis] = place[axis] < low[axis] ? place[axis] : low[axis];
            high[axis] = place[axis] > high[axis] ? place[axis] : high[axis];
        }
        double own = s->pixel_angstrom[p->optics_group[id]];
        pixel = own < pixel ? own : pixel;
        s->picks[count++] = (pick){place[0], place[1], s->z_px ? s->z_px[id] : 0, id};
    }
    for (pick *k = s->picks; k < s->picks + count; k++) {
        firn_vector origin = s->with_origins ? origin_of(s, k->id) : (firn_vector){0};
        *k = (pick){k->x * pixel - origin.x, k->y * pixel - origin.y, k->z * pixel - origin.z,
                    k->id};
    }
    *pixel_angstrom = pixel;
    return hypot(high[0] - low[0], high[1] - low[1]) * pixel < s->diameter_angstrom / 2 ? 0 : count;
}

static double squared_distance(const pick *a, const pick *b)
{
    return (a->x - b->x) * (a->x - b->x) + (a->y - b->y) * (a->y - b->y) +
           (a->z - b->z) * (a->z - b->z);
}

static bool is_too_crowded(const pick *picks, int64_t count, double window)
{
    int64_t comparisons = 0;
    for (int64_t i = 0, first = 0; i < count; i++) {
        while (picks[i].x - picks[first].x > window)
            first++;
        comparisons += i - first;
    }
    return comparisons > MOST_COMPARISONS_PER_PICK * count;
}

static void find_clusters(survey *s, int64_t count, double reach)
{
    pick *picks = s->picks;
    double ring = RING_RADIUS * reach;
    qsort(picks, (size_t)count, sizeof *picks, compare_picks);
    if (is_too_crowded(picks, count, ring))
        return;
    for (int64_t i = 0; i < count; i++) {
        s->cluster[i] = i;
        s->too_long[i] = false;
        for (int64_t j = i - 1; j >= 0 && picks[i].x - picks[j].x <= ring; j--) {
            double squared = squared_distance(&picks[i], &picks[j]);
            if (squared <= reach * reach) {
                firn_forest_join(s->cluster, i, j);
                s->close_count++;
            } else if (squared <= ring * ring) {
                s->ring_count++;
            }
        }
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t root = firn_forest_root(s->cluster, i);
        s->too_long[root] |= squared_distance(&picks[i], &picks[root]) >
                             LONGEST_CLUSTER * LONGEST_CLUSTER * reach * reach;
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t root = firn_forest_root(s->cluster, i);
        if (!s->too_long[root])
            s->partner[picks[i].id] = picks[root].id;
    }
}

/* Fills `partner` for a share of the full reach. False if chance explains the close pairs. */
static bool find_partners(survey *s, double share)
{
    s->close_count = s->ring_count = 0;
    for (int64_t id = 0; id < s->particles->count; id++)
        s->partner[id] = id;
    for (int32_t m = 0; m < s->micrograph_count; m++) {
        double pixel_angstrom = 0;
        int64_t count = list_picks(s, m, &pixel_angstrom);
        find_clusters(s, count,
                      share * (s->helical ? SEGMENT_REACH_PX * pixel_angstrom
                                          : REACH_IN_DIAMETERS * s->diameter_angstrom));
    }
    double expected = (double)s->ring_count / (RING_RADIUS * RING_RADIUS - 1);
    return s->close_count == 0 || (double)s->close_count > 2 * expected + 3 * sqrt(expected);
}

/* One row stands for all that are known to be copies already. A row without a place is left out. */
static firn_status list_micrographs(survey *s, const char *const *names, const int64_t *parent,
                                    firn_error *err)
{
    firn_key_set known = {0};
    firn_status status = FIRN_OK;
    const char *latest = NULL;
    int32_t micrograph = 0;
    for (int64_t id = 0; id < s->particles->count && status == FIRN_OK; id++) {
        if (parent[id] != id || !isfinite(s->x_px[id] + s->y_px[id]))
            continue;
        if (names[id] != latest) {
            latest = names[id];
            const char *name = firn_name_without_job(latest);
            name += strncmp(name, "./", 2) == 0 ? 2 : 0;
            status = firn_key_set_add(&known, name, strlen(name), &micrograph, err);
        }
        s->previous[id] = s->last[micrograph];
        s->last[micrograph] = id + 1;
    }
    s->micrograph_count = known.count;
    firn_key_set_free(&known);
    return status;
}

static void measure(survey *s)
{
    const firn_particles *p = s->particles;
    const firn_table *optics = firn_star_find(p->document, "optics");
    const char *label = firn_micrograph_pixel_label(optics);
    const double *given = label ? firn_table_reals(optics, label) : NULL;
    for (int g = 0; g < p->optics_count; g++)
        s->pixel_angstrom[g] = s->in_angstrom ? 1
                               : given && given[g] > 0 && !s->z_px
                                   ? given[g]
                                   : p->optics[g].geometry.pixel_angstrom;
    const firn_geometry *first = firn_particle_geometry(p, 0);
    s->diameter_angstrom = p->options.diameter_angstrom > 0
                               ? p->options.diameter_angstrom
                               : first->box_px * first->pixel_angstrom / 2;
}

static firn_status join_picks(survey *s, const char *const *names, int64_t *parent, firn_error *err)
{
    int64_t count = s->particles->count;
    FIRN_TRY(FIRN_TAKE(&s->pool, s->pixel_angstrom, s->particles->optics_count, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->last, count, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->previous, count, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->picks, count, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->cluster, count, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->too_long, count, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->partner, count, err));
    measure(s);
    FIRN_TRY(list_micrographs(s, names, parent, err));
    /* Exact copies stand out even where the picks are dense. */
    if (find_partners(s, 1) || find_partners(s, 0.1))
        for (int64_t id = 0; id < count; id++)
            firn_forest_join(parent, id, s->partner[id]);
    return FIRN_OK;
}

firn_status firn_particles_join_picks(const firn_particles *particles, bool with_origins,
                                      int64_t *parent, firn_error *err)
{
    const firn_table *table = particles->table;
    const char *const *names = firn_table_texts(table, "rlnMicrographName");
    survey s = {.particles = particles,
                .x_px = firn_table_reals(table, "rlnCoordinateX"),
                .y_px = firn_table_reals(table, "rlnCoordinateY"),
                .with_origins = with_origins,
                .helical = particles->options.helical || firn_table_has(table, "rlnHelicalTubeID")};
    if (particles->origin_z_angstrom) {
        /* Only WarpTools gives tilt stacks coordinates in pixels, which are those of the stacks. */
        names = firn_table_texts(table, "rlnTomoName");
        s.z_px = firn_table_reals(table, "rlnCoordinateZ");
        s.in_angstrom = firn_table_has(table, "rlnCenteredCoordinateXAngst");
    }
    if (s.in_angstrom) {
        s.x_px = firn_table_reals(table, "rlnCenteredCoordinateXAngst");
        s.y_px = firn_table_reals(table, "rlnCenteredCoordinateYAngst");
        s.z_px = firn_table_reals(table, "rlnCenteredCoordinateZAngst");
    }
    if (!names || !s.x_px || !s.y_px ||
        (with_origins && (s.helical || !firn_table_has(table, "rlnOriginXAngst"))))
        return FIRN_OK;
    firn_status status = join_picks(&s, names, parent, err);
    firn_pool_release(&s.pool);
    return status;
}
