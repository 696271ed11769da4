#include "methods/helix/orbits.h"

#include <omp.h>

#include "base/alloc.h"
#include "methods/helix/slab.h"

/* Columns are worked on a tile at a time, and planes fetched a run at a time. */
enum { TILE = 32, RUN = 4, STRIP = 8 };

typedef struct {
    float x[TILE], y[TILE];
    int count; /* the rest of the last tile is on the axis, and is not summed */
} tile;

typedef struct {
    float values[TILE];
} tile_plane;

/* Member j of all orbits: the planes that they can meet, after a turn by j twists. */
typedef struct {
    firn_turn turns[FIRN_TWISTS_AT_ONCE];
    int first, count; /* planes, counted from the slab's lowest */
    int64_t place;    /* of the first in a thread's planes */
} member;

struct firn_orbits {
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
};

static firn_status list_tiles(firn_orbits *orbits, double inner_px, double outer_px,
                              firn_error *err)
{
    int reach = (int)outer_px;
    FIRN_TRY(FIRN_ALLOCATE(orbits->tiles, (2L * reach + 1) * (2 * reach + 1) / TILE + 1, err));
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
    return (int)fmax(1, ceil(rise_px - 1e-9));
}

/* Lists the members for rises between these two, and counts their planes. */
static int64_t list_members(firn_orbits *orbits, double least_px, double most_px)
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

static firn_status prepare(firn_orbits *orbits, const firn_helix_options *options,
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
    FIRN_TRY(FIRN_ALLOCATE(orbits->members, (int64_t)(orbits->room_px / least_px) + 1, err));
    orbits->plane_capacity = list_members(orbits, least_px, options->rise_angstrom.most / pixel);
    FIRN_TRY(
        FIRN_ALLOCATE_ALIGNED(orbits->planes, omp_get_max_threads() * orbits->plane_capacity, err));
    return FIRN_ALLOCATE(orbits->sums,
                         (int64_t)orbits->tile_count * FIRN_TWISTS_AT_ONCE * rise_capacity, err);
}

firn_status firn_orbits_create(const firn_helix_options *options, const firn_helix_box *box,
                               const float *map, int rise_capacity, firn_orbits **out,
                               firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(*out, 1, err));
    firn_status status = prepare(*out, options, box, map, rise_capacity, err);
    if (status != FIRN_OK) {
        firn_orbits_free(*out);
        *out = NULL;
    }
    return status;
}

void firn_orbits_free(firn_orbits *orbits)
{
    if (!orbits)
        return;
    free(orbits->slab.values);
    free(orbits->tiles);
    free(orbits->members);
    free(orbits->planes);
    free(orbits->sums);
    free(orbits);
}

static void turn_tile(const firn_orbits *orbits, const tile *t, const member *m, int twist,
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
static void add_variances(const firn_orbits *orbits, const tile_plane *planes, int start,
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
FIRN_WIDE_VECTORS static void measure_tile(const firn_orbits *orbits, const tile *t, int twist,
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

void firn_orbits_variances(firn_orbits *orbits, const double *twists_deg, int twist_count,
                           const double *rises_angstrom, int rise_count, double *variances)
{
    double pixel = orbits->pixel_angstrom;
    int count = twist_count * rise_count;
    list_members(orbits, rises_angstrom[0] / pixel, rises_angstrom[rise_count - 1] / pixel);
    for (int j = 0; j < orbits->member_count; j++)
        for (int twist = 0; twist < twist_count; twist++)
            orbits->members[j].turns[twist] = firn_turn_by(j * twists_deg[twist]);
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
