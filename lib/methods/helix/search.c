/* The search for the twist and rise of a map.
 *
 * A helix fits as well as the density is constant along its orbits x, S x, S^2 x, ... through the
 * slab. Their variance is averaged over the voxels of the slab's lowest rise that lie between the
 * two diameters. */
#include <omp.h>

#include "base/buffer.h"
#include "methods/helix/maps.h"
#include "methods/helix/slab.h"

/* ---- The variance along orbits ---- */

/* Columns are worked on a tile at a time, and planes fetched a run at a time. */
enum { TILE = 32, RUN = 4, STRIP = 8, TWISTS_AT_ONCE = 6 };

typedef struct {
    float x[TILE], y[TILE];
    int count; /* the rest of the last tile is on the axis, and is not summed */
} tile;

typedef struct {
    float values[TILE];
} tile_plane;

/* Member j of all orbits: the planes that they can meet, after a turn by j twists. */
typedef struct {
    firn_slab_turn turns[TWISTS_AT_ONCE];
    int first, count; /* planes, counted from the slab's lowest */
    int64_t place;    /* of the first in a thread's planes */
} member;

typedef struct {
    firn_pool pool;
    firn_slab slab;
    double pixel_angstrom;
    int bottom;     /* the z of the lowest plane inside the slab */
    double room_px; /* from there to the slab's top */
    int64_t column_count;
    int tile_count, member_count;
    tile *tiles;
    member *members;
    int64_t plane_capacity;
    tile_plane *planes; /* [thread][plane_capacity] */
    double *sums;       /* [tile][twist][rise] */
} orbit_set;

static firn_status list_tiles(orbit_set *orbits, double inner_px, double outer_px, firn_error *err)
{
    int reach = (int)outer_px;
    FIRN_TRY(FIRN_TAKE(&orbits->pool, orbits->tiles, (2L * reach + 1) * (2 * reach + 1) / TILE + 1,
                       err));
    /* In upright strips, so that a tile is compact and stays so when it is turned. */
    for (int strip = -reach; strip <= reach; strip += STRIP) {
        for (int i = 0; i < STRIP * (2 * reach + 1); i++) {
            int x = strip + i % STRIP, y = i / STRIP - reach;
            double rho = sqrt(x * x + y * y);
            if (rho < inner_px || rho > outer_px)
                continue;
            tile *t = &orbits->tiles[orbits->column_count++ / TILE];
            t->x[t->count] = (float)x;
            t->y[t->count++] = (float)y;
        }
    }
    orbits->tile_count = (int)((orbits->column_count + TILE - 1) / TILE);
    return FIRN_OK;
}

/* How many planes lie in the lowest rise. */
static int start_count(double rise_px)
{
    return (int)(rise_px + 1e-9) + 1;
}

/* Lists the members for rises between these two, and counts their planes. */
static int64_t list_members(orbit_set *orbits, double least_px, double most_px)
{
    int64_t place = 0;
    orbits->member_count = (int)(orbits->room_px / least_px) + 1;
    for (int j = 0; j < orbits->member_count; j++) {
        int first = (int)(j * least_px);
        int last = (int)fmin(floor(j * most_px) + start_count(most_px), orbits->room_px + 1);
        int count = (last - first + RUN) / RUN * RUN;
        orbits->members[j] = (member){.first = first, .count = count, .place = place};
        place += count;
    }
    return place;
}

/* Copies what it needs of the map, and makes room for up to rise_capacity rises at a time. */
static firn_status prepare(orbit_set *orbits, const firn_helix_options *options,
                           const firn_helix_box *box, const float *map, int rise_capacity,
                           firn_error *err)
{
    double pixel = box->pixel_angstrom, outer_px = options->outer_diameter_angstrom / (2 * pixel);
    double least_px = options->rise_angstrom.least / pixel;
    FIRN_TRY(firn_slab_make(options, box, outer_px, map, &orbits->slab, err));
    FIRN_TRY(list_tiles(orbits, options->inner_diameter_angstrom / (2 * pixel), outer_px, err));
    orbits->pixel_angstrom = pixel;
    orbits->bottom = orbits->slab.lowest + 1;
    orbits->room_px = orbits->slab.half_height_px - orbits->bottom;
    FIRN_TRY(
        FIRN_TAKE(&orbits->pool, orbits->members, (int64_t)(orbits->room_px / least_px) + 1, err));
    orbits->plane_capacity = list_members(orbits, least_px, options->rise_angstrom.most / pixel);
    FIRN_TRY(FIRN_TAKE(&orbits->pool, orbits->planes,
                       omp_get_max_threads() * orbits->plane_capacity, err));
    return FIRN_TAKE(&orbits->pool, orbits->sums,
                     (int64_t)orbits->tile_count * TWISTS_AT_ONCE * rise_capacity, err);
}

static void turn_tile(const orbit_set *orbits, const tile *t, const member *m, int twist,
                      tile_plane *restrict planes)
{
    int32_t columns[TILE];
    float xs[TILE], ys[TILE];
    for (int c = 0; c < TILE; c++) {
        firn_slab_point point =
            firn_slab_turned(orbits->slab.reach, m->turns[twist], t->x[c], t->y[c]);
        columns[c] = point.column;
        xs[c] = point.x;
        ys[c] = point.y;
    }
    for (int first = 0; first < m->count; first += RUN) {
        float runs[TILE][RUN];
        for (int c = 0; c < TILE; c++)
            firn_slab_read(&orbits->slab, (firn_slab_point){columns[c], xs[c], ys[c]},
                           orbits->bottom + m->first + first, RUN, runs[c]);
        for (int c = 0; c < TILE; c++)
            for (int i = 0; i < RUN; i++)
                planes[first + i].values[c] = runs[c][i];
    }
}

/* Adds the variances of a tile's orbits that start in one plane. Differences from the first
 * member keep single precision accurate where the fit is good. */
static void add_variances(const orbit_set *orbits, const tile_plane *planes, int start,
                          double rise_px, double *totals)
{
    const float *origin = planes[start].values;
    float sums[TILE] = {0}, squares[TILE] = {0};
    int length = (int)((orbits->room_px - start) / rise_px) + 1;
    for (int j = 1; j < length; j++) {
        const member *m = &orbits->members[j];
        int lift = (int)(j * rise_px);
        float above = (float)(j * rise_px - lift);
        const tile_plane *pair = planes + m->place + (start + lift - m->first);
        for (int c = 0; c < TILE; c++) {
            float low = pair[0].values[c];
            float difference = low - origin[c] + above * (pair[1].values[c] - low);
            sums[c] += difference;
            squares[c] += difference * difference;
        }
    }
    float share = 1.0f / (float)length;
    for (int c = 0; c < TILE; c++)
        totals[c] += share * (squares[c] - share * sums[c] * sums[c]);
}

/* Gives, for each rise, the sum over the tile's columns of the mean variance. */
FIRN_WIDE_VECTORS static void measure_tile(const orbit_set *orbits, const tile *t, int twist,
                                           const double *rises_angstrom, int rise_count,
                                           tile_plane *planes, double *sums)
{
    for (int j = 0; j < orbits->member_count; j++)
        turn_tile(orbits, t, &orbits->members[j], twist, planes + orbits->members[j].place);
    for (int r = 0; r < rise_count; r++) {
        double rise_px = rises_angstrom[r] / orbits->pixel_angstrom, totals[TILE] = {0}, sum = 0;
        int starts = start_count(rise_px);
        for (int start = 0; start < starts; start++)
            add_variances(orbits, planes, start, rise_px, totals);
        for (int c = 0; c < t->count; c++)
            sum += totals[c];
        sums[r] = sum / starts;
    }
}

/* Gives variances as [twist][rise], for ascending rises. The rises share the turning of the slab,
 * and neighbouring twists share the cache. */
static void find_variances(orbit_set *orbits, const double *twists_deg, int twist_count,
                           const double *rises_angstrom, int rise_count, double *variances)
{
    double pixel = orbits->pixel_angstrom;
    int count = twist_count * rise_count;
    list_members(orbits, rises_angstrom[0] / pixel, rises_angstrom[rise_count - 1] / pixel);
    for (int j = 0; j < orbits->member_count; j++)
        for (int twist = 0; twist < twist_count; twist++)
            orbits->members[j].turns[twist] = firn_slab_turn_by(j * twists_deg[twist]);
#pragma omp parallel for schedule(dynamic, 4)
    for (int64_t t = 0; t < orbits->tile_count; t++)
        for (int twist = 0; twist < twist_count; twist++)
            measure_tile(orbits, &orbits->tiles[t], twist, rises_angstrom, rise_count,
                         orbits->planes + omp_get_thread_num() * orbits->plane_capacity,
                         orbits->sums + (t * twist_count + twist) * rise_count);
    for (int i = 0; i < count; i++) {
        double sum = 0;
        for (int64_t t = 0; t < orbits->tile_count; t++)
            sum += orbits->sums[t * count + i];
        variances[i] = sum / fmax((double)orbits->column_count, 1);
    }
}

/* ---- The search ---- */

enum { FEWEST_INTERVALS = 5, MOST_INTERVALS = 1000 };

/* A shrunken grid reaches two half steps either way. */
enum { SHRUNKEN_REACH = 2 };

/* Ten or so rounds halve the steps; the rest is for a grid that walks along a valley. */
enum { MOST_ROUNDS = 200 };

#define RELATIVE_PRECISION 1e-5

/* The values of one parameter that a round tries, ascending and within its range. */
typedef struct {
    firn_helix_range range;
    double step;
    int count;
    double values[MOST_INTERVALS + 1];
} axis;

static void span_range(firn_helix_range range, double step, axis *a)
{
    double width = range.most - range.least;
    int intervals = (int)fmin(fmax(ceil(width / step - 1e-9), FEWEST_INTERVALS), MOST_INTERVALS);
    a->range = range;
    a->step = width / intervals;
    a->count = width > 0 ? intervals + 1 : 1;
    for (int i = 0; i < a->count; i++)
        a->values[i] = fmin(range.least + i * a->step, range.most);
}

static void centre_on(double best, axis *a)
{
    a->count = 0;
    for (int i = -SHRUNKEN_REACH; i <= SHRUNKEN_REACH; i++) {
        double value = fmax(a->range.least, fmin(best + i * a->step, a->range.most));
        if (a->count == 0 || value > a->values[a->count - 1])
            a->values[a->count++] = value;
    }
}

static bool is_at_limit(const axis *a, double value)
{
    return a->step > 0 && (value <= a->range.least || value >= a->range.most);
}

static bool is_on_edge(const axis *a, double value)
{
    return a->count > 1 && !is_at_limit(a, value) &&
           (value == a->values[0] || value == a->values[a->count - 1]);
}

static bool is_precise(const axis *a, double value)
{
    return a->step < RELATIVE_PRECISION * fmax(fabs(value), 0.01);
}

/* Improves best, and gives the largest variance met. */
static double try_grid(orbit_set *orbits, const axis *twist, const axis *rise, firn_helix_fit *best)
{
    double variances[TWISTS_AT_ONCE * (MOST_INTERVALS + 1)], largest = 0;
    for (int first = 0; first < twist->count; first += TWISTS_AT_ONCE) {
        const double *twists = twist->values + first;
        int count = (int)fmin(twist->count - first, TWISTS_AT_ONCE);
        find_variances(orbits, twists, count, rise->values, rise->count, variances);
        for (int i = 0; i < count * rise->count; i++) {
            largest = fmax(largest, variances[i]);
            if (variances[i] < best->variance) {
                best->helix = (firn_helix){twists[i / rise->count], rise->values[i % rise->count]};
                best->variance = variances[i];
            }
        }
    }
    return largest;
}

static void refine(orbit_set *orbits, axis *twist, axis *rise, firn_helix_fit *best)
{
    for (int round = 0; round < MOST_ROUNDS; round++) {
        firn_helix at = best->helix;
        bool shrinks =
            round == 0 || !(is_on_edge(twist, at.twist_deg) || is_on_edge(rise, at.rise_angstrom));
        if (shrinks && is_precise(twist, at.twist_deg) && is_precise(rise, at.rise_angstrom))
            break;
        if (shrinks) {
            twist->step /= 2;
            rise->step /= 2;
        }
        centre_on(at.twist_deg, twist);
        centre_on(at.rise_angstrom, rise);
        try_grid(orbits, twist, rise, best);
    }
    best->twist_at_limit = is_at_limit(twist, best->helix.twist_deg);
    best->rise_at_limit = is_at_limit(rise, best->helix.rise_angstrom);
}

firn_status firn_helix_search(const firn_helix_options *options, const firn_helix_box *box,
                              const float *map, firn_helix_fit *fit, firn_error *err)
{
    firn_helix_options used = firn_helix_in_effect(options);
    firn_helix_range twists = used.twist_deg, rises = used.rise_angstrom;
    double rise_step = 0.01 * (rises.least + rises.most) / 2;
    axis twist, rise;
    span_range(twists, twists.first_step > 0 ? twists.first_step : 1, &twist);
    span_range(rises, rises.first_step > 0 ? fmin(rises.first_step, rise_step) : rise_step, &rise);

    orbit_set orbits = {0};
    *fit = (firn_helix_fit){.helix = used.initial, .variance = INFINITY};
    firn_status status = prepare(&orbits, &used, box, map, rise.count, err);
    if (status == FIRN_OK && try_grid(&orbits, &twist, &rise, fit) > 0)
        refine(&orbits, &twist, &rise, fit);
    else
        fit->helix = used.initial;
    free(orbits.slab.values);
    firn_pool_release(&orbits.pool);
    FIRN_TRY(status);
    if (!isfinite(fit->variance))
        return firn_fail(err, FIRN_NUMERIC_ERROR,
                         "the map whose twist and rise are searched is not finite");
    return FIRN_OK;
}
