#include "volume/views/coverage.h"
#include "geometry/symmetry.h"

#include "base/alloc.h"
#include "volume/views/cells.h"

enum { SIDE = 32, CELLS = 3 * SIDE * SIDE, DIRECTIONS = 1000, MOST_PARTICLES = 1 << 18 };

/* A plane reaches so far to each side, as a sine, and fades linearly as in a reconstruction. The
 * least reach is a voxel at shell 20. Few particles get more, so that a direction expects enough
 * planes for chance not to look like a preference. */
#define LEAST_REACH 0.05
#define MOST_REACH 0.4
#define WANTED_PLANES 50

/* What a direction without any plane counts as. */
#define LEAST_PLANES 0.5

/* The sum of the lines in a cell keeps their mean direction. */
typedef struct {
    firn_vector sum;
    double count;
} cell;

static void add_lines(firn_vector d, double count, cell *cells)
{
    cell *c = &cells[firn_line_cell(SIDE, (float)d.x, (float)d.y, (float)d.z)];
    double weight = firn_vector_dot(c->sum, d) < 0 ? -count : count;
    *c = (cell){{c->sum.x + weight * d.x, c->sum.y + weight * d.y, c->sum.z + weight * d.z},
                c->count + count};
}

static void normalise(cell *cells)
{
    for (cell *c = cells; c < cells + CELLS; c++) {
        double length = c->count > 0 ? sqrt(firn_vector_dot(c->sum, c->sum)) : 1;
        c->sum = (firn_vector){c->sum.x / length, c->sum.y / length, c->sum.z / length};
    }
}

static void add_copies(const cell *from, const firn_matrix *turn, cell *to)
{
    for (const cell *c = from; c < from + CELLS; c++)
        if (c->count > 0)
            add_lines(firn_matrix_apply(turn, c->sum), c->count, to);
}

static firn_coverage count_planes(const cell *copies, double view_count)
{
    double reach = fmin(fmax(WANTED_PLANES / view_count, LEAST_REACH), MOST_REACH),
           sampling[DIRECTIONS];
    for (int i = 0; i < DIRECTIONS; i++) {
        firn_vector direction = firn_spread_line(i, DIRECTIONS);
        double planes = 0;
        for (const cell *c = copies; c < copies + CELLS; c++) {
            double room = reach - fabs(firn_vector_dot(c->sum, direction));
            planes += room > 0 ? c->count * room : 0;
        }
        sampling[i] = fmax(planes / reach, LEAST_PLANES);
    }
    return firn_coverage_of_sampling(sampling, DIRECTIONS);
}

firn_status firn_coverage_of_views(firn_direction_source *direction_of, const void *context,
                                   int64_t particle_count, firn_view_copies copies,
                                   firn_coverage *out, firn_error *err)
{
    firn_symmetry *group = NULL;
    cell *own = NULL;
    FIRN_TRY(firn_symmetry_create(copies.point_group, &group, err));
    if (FIRN_ALLOCATE(own, 3 * (int64_t)CELLS, err) != FIRN_OK) {
        firn_symmetry_free(group);
        return FIRN_NO_MEMORY;
    }
    cell *mates = own + CELLS, *all = mates + CELLS;
    /* An odd step does not favour one of two sets that alternate. */
    for (int64_t i = 0, step = particle_count / MOST_PARTICLES | 1; i < particle_count; i += step)
        add_lines(direction_of(context, i), 1, own);
    normalise(own);
    for (int g = 0; g < group->order; g++)
        add_copies(own, &group->operators[g], mates);
    normalise(mates);
    for (int j = -((copies.unit_count - 1) / 2); j <= copies.unit_count / 2; j++) {
        firn_matrix turn =
            firn_axis_rotation((firn_vector){0, 0, 1}, j * copies.twist_deg * FIRN_RAD_PER_DEG);
        add_copies(mates, &turn, all);
    }
    normalise(all);
    *out = count_planes(all, (double)particle_count * group->order * copies.unit_count);
    firn_symmetry_free(group);
    free(own);
    return FIRN_OK;
}

/* Where views are preferred, most directions are about equally poor, so the poorest would be
 * chance. This is the direction that the good ones avoid most: that of the least second moment. */
static firn_vector weakest_axis(const double *sampling, int count)
{
    enum { AXES = 4000 };
    firn_matrix moments = {0};
    for (int i = 0; i < count; i++) {
        firn_vector d = firn_spread_line(i, count);
        const double v[3] = {d.x, d.y, d.z};
        for (int k = 0; k < 9; k++)
            moments.m[k / 3][k % 3] += sampling[i] * v[k / 3] * v[k % 3];
    }
    firn_vector weakest = {0, 0, 1};
    double least = moments.m[2][2];
    for (int i = 0; i < AXES; i++) {
        firn_vector d = firn_spread_line(i, AXES);
        double moment = firn_vector_dot(d, firn_matrix_apply(&moments, d));
        weakest = moment < least ? d : weakest;
        least = fmin(least, moment);
    }
    return weakest;
}

firn_coverage firn_coverage_of_sampling(const double *sampling, int count)
{
    double sum = 0, inverses = 0;
    for (int i = 0; i < count; i++) {
        sum += sampling[i];
        inverses += 1 / sampling[i];
    }
    return (firn_coverage){(double)count * count / (sum * inverses), weakest_axis(sampling, count)};
}
