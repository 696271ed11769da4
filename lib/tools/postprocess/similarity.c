#include "tools/postprocess/similarity.h"

#include <string.h>

#include "base/alloc.h"
#include "tools/postprocess/files.h"
#include "volume/filter.h"
#include "volume/resample.h"
#include "volume/rotate.h"

/* Trilinear interpolation with fewer voxels to a wave hides the faint features of a round shell. */
enum { VOXELS_PER_WAVE = 8 };

static firn_status blur(int box, int shell, float *map, firn_error *err)
{
    firn_filter filter;
    FIRN_TRY(firn_filter_start(box, 3, &filter, err));
    firn_filter_lowpass(&filter, shell, shell / 2 + 2);
    firn_status status = firn_filter_map(&filter, map, err);
    firn_filter_release(&filter);
    return status;
}

typedef struct {
    const firn_similarity *similarity;
    firn_vector centre; /* from the first voxel */
    double reach;       /* of the largest sphere around it in the box */
    double *levels;     /* by whole radius */
} sampler;

/* The voxel as a point without a level; gives its distance from the centre. */
static double locate(const sampler *s, int64_t voxel, firn_similarity_point *p)
{
    int box = s->similarity->box_px, row = (int)(voxel / box), section = row / box;
    *p = (firn_similarity_point){(float)(voxel % box), (float)(row % box), (float)section,
                                 s->similarity->map[voxel], 0};
    firn_vector d = {p->x - s->centre.x, p->y - s->centre.y, p->z - s->centre.z};
    return sqrt(firn_vector_dot(d, d));
}

static void find_levels(const sampler *s, double *counts)
{
    int box = s->similarity->box_px;
    for (int64_t voxel = 0; voxel < firn_cube(box); voxel++) {
        firn_similarity_point p;
        int ring = (int)fmin(locate(s, voxel, &p) + 0.5, box - 1);
        s->levels[ring] += p.value;
        counts[ring]++;
    }
    for (int ring = 0; ring < box; ring++)
        s->levels[ring] /= fmax(counts[ring], 1);
}

static double importance(const sampler *s, int64_t voxel, firn_similarity_point *p)
{
    double radius = locate(s, voxel, p);
    if (radius >= s->reach)
        return 0;
    int ring = (int)radius;
    p->level = (float)(s->levels[ring] + (radius - ring) * (s->levels[ring + 1] - s->levels[ring]));
    return pow(p->value - p->level, 2);
}

/* Systematic sampling: a voxel is taken whenever the running importance passes another share. */
static int pick_points(const sampler *s, int wanted, firn_similarity_point *points)
{
    int64_t voxels = firn_cube(s->similarity->box_px);
    firn_similarity_point p;
    double total = 0;
    for (int64_t voxel = 0; voxel < voxels; voxel++)
        total += importance(s, voxel, &p);
    double share = total / wanted, running = share / 2;
    int count = 0;
    for (int64_t voxel = 0; total > 0 && voxel < voxels && count < wanted; voxel++) {
        running += importance(s, voxel, &p);
        if (running >= share) {
            running = fmod(running, share);
            points[count++] = p;
        }
    }
    return count;
}

static firn_vector from_first_voxel(firn_vector v, int box)
{
    int middle = box / 2;
    return (firn_vector){v.x + middle, v.y + middle, v.z + middle};
}

static firn_status refine_grid(firn_similarity *l, firn_error *err)
{
    float *fine = NULL;
    FIRN_TRY(firn_map_resample(l->map, (firn_map_grid){l->box_px, 2},
                               (firn_map_grid){2 * l->box_px, 1}, &fine, err));
    free(l->map);
    l->map = fine;
    l->fineness = 2;
    return FIRN_OK;
}

firn_status firn_similarity_start(const float *map, int box_px, int shell, firn_vector centre_px,
                                  int point_count, firn_similarity *out, firn_error *err)
{
    *out = (firn_similarity){.box_px = box_px, .fineness = 1};
    FIRN_TRY(FIRN_ALLOCATE(out->map, firn_cube(box_px), err));
    FIRN_TRY(FIRN_ALLOCATE(out->points, point_count, err));
    memcpy(out->map, map, (size_t)firn_cube(box_px) * sizeof *map);
    FIRN_TRY(blur(box_px, shell, out->map, err));

    double offset = fmax(fabs(centre_px.x), fmax(fabs(centre_px.y), fabs(centre_px.z)));
    sampler s = {out, from_first_voxel(centre_px, box_px), box_px / 2.0 - 1 - offset, NULL};
    FIRN_TRY(FIRN_ALLOCATE(s.levels, 2 * (int64_t)box_px, err));
    find_levels(&s, s.levels + box_px);
    out->point_count = pick_points(&s, point_count, out->points);
    free(s.levels);
    return shell * VOXELS_PER_WAVE > box_px ? refine_grid(out, err) : FIRN_OK;
}

void firn_similarity_release(firn_similarity *similarity)
{
    free(similarity->map);
    free(similarity->points);
    *similarity = (firn_similarity){0};
}

/* Takes a point to its copy in the map: a matrix, and a shift in the last column. */
typedef struct {
    float m[3][4];
} motion;

static motion motion_of(const firn_similarity *l, const firn_matrix *g, const firn_matrix *turn,
                        firn_vector centre_px)
{
    firn_vector centre = from_first_voxel(centre_px, l->box_px);
    int margin = l->fineness * l->box_px / 2 - l->fineness * (l->box_px / 2);
    firn_matrix back = firn_matrix_transpose(turn), r = firn_matrix_product(turn, g);
    r = firn_matrix_product(&r, &back);
    firn_vector moved = firn_matrix_apply(&r, centre);
    const double shift[3] = {centre.x - moved.x, centre.y - moved.y, centre.z - moved.z};
    motion result;
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 4; j++)
            result.m[i][j] =
                (float)(j < 3 ? l->fineness * r.m[i][j] : l->fineness * shift[i] + margin);
    return result;
}

static inline float coordinate(const float row[4], const firn_similarity_point *p, float last)
{
    float c = row[0] * p->x + row[1] * p->y + row[2] * p->z + row[3];
    c = c > 0 ? c : 0;
    return c < last ? c : last;
}

static inline float copy_of(const firn_similarity *l, const motion *m,
                            const firn_similarity_point *p)
{
    int side = l->fineness * l->box_px;
    float last = (float)(side - 1);
    return firn_map_interpolate(l->map, side, coordinate(m->m[0], p, last),
                                coordinate(m->m[1], p, last), coordinate(m->m[2], p, last));
}

double firn_similarity_mismatch(const firn_similarity *similarity, const firn_symmetry *group,
                                const firn_matrix *turn, firn_vector centre_px, double enough)
{
    double sum = 0;
    for (int g = 1; g < group->order && sum <= enough; g++) {
        motion m = motion_of(similarity, &group->operators[g], turn, centre_px);
        for (int i = 0; i < similarity->point_count; i++) {
            const firn_similarity_point *p = &similarity->points[i];
            double difference = copy_of(similarity, &m, p) - p->value;
            sum += difference * difference;
        }
    }
    return sum;
}

double firn_similarity_correlation(const firn_similarity *similarity, const firn_symmetry *group,
                                   const firn_matrix *turn, firn_vector centre_px)
{
    double cross = 0, own = 0, copied = 0;
    for (int g = 1; g < group->order; g++) {
        motion m = motion_of(similarity, &group->operators[g], turn, centre_px);
        for (int i = 0; i < similarity->point_count; i++) {
            const firn_similarity_point *p = &similarity->points[i];
            double a = p->value - p->level, b = copy_of(similarity, &m, p) - p->level;
            cross += a * b;
            own += a * a;
            copied += b * b;
        }
    }
    return own * copied > 0 ? cross / sqrt(own * copied) : 0;
}
