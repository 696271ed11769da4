#include "volume/alignment/similarity.h"

#include <string.h>

#include "base/alloc.h"
#include "volume/alignment/radial.h"
#include "volume/alignment/splines.h"
#include "volume/cube.h"
#include "volume/filter.h"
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

/* Systematic sampling: a voxel is taken whenever the running importance passes another share. */
static void pick_points(const float *features, int wanted, firn_similarity *s)
{
    int box = s->box_px;
    double total = 0;
    for (int64_t voxel = 0; voxel < firn_cube(box); voxel++)
        total += (double)features[voxel] * features[voxel];
    double share = total / wanted, running = share / 2;
    for (int64_t i = 0; total > 0 && i < firn_cube(box) && s->point_count < wanted; i++) {
        running += (double)features[i] * features[i];
        if (running < share)
            continue;
        running = fmod(running, share);
        int row = (int)(i / box), section = row / box;
        s->points[s->point_count++] = (firn_similarity_point){(float)(i % box), (float)(row % box),
                                                              (float)section, s->map[i]};
    }
}

firn_status firn_similarity_start(const float *map, int box_px, int shell, firn_vector centre_px,
                                  int point_count, firn_similarity *out, firn_error *err)
{
    *out = (firn_similarity){.box_px = box_px, .shell = shell};
    FIRN_TRY(FIRN_ALLOCATE(out->map, firn_cube(box_px), err));
    FIRN_TRY(FIRN_ALLOCATE(out->points, point_count, err));
    memcpy(out->map, map, (size_t)firn_cube(box_px) * sizeof *map);
    FIRN_TRY(blur(box_px, shell, out->map, err));
    if (point_count == 0)
        return FIRN_OK;

    float *features = NULL;
    FIRN_TRY(FIRN_ALLOCATE(features, firn_cube(box_px), err));
    firn_status status = firn_map_features(out->map, box_px, centre_px,
                                           firn_map_reach_px(box_px, centre_px), features, err);
    if (status == FIRN_OK)
        pick_points(features, point_count, out);
    free(features);
    return status;
}

void firn_similarity_prepare_copies(firn_similarity *similarity)
{
    similarity->has_splines = similarity->shell * VOXELS_PER_WAVE > similarity->box_px;
    if (similarity->has_splines)
        firn_splines_fit(similarity->box_px, similarity->map);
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

static firn_vector from_first_voxel(firn_vector v, int box)
{
    int middle = box / 2;
    return (firn_vector){v.x + middle, v.y + middle, v.z + middle};
}

/* The one that turns about from_px, and takes that to to_px. */
static motion motion_between(const firn_similarity *l, const firn_matrix *turn, firn_vector from_px,
                             firn_vector to_px)
{
    firn_vector moved = firn_matrix_apply(turn, from_first_voxel(from_px, l->box_px));
    firn_vector to = from_first_voxel(to_px, l->box_px);
    const double shift[3] = {to.x - moved.x, to.y - moved.y, to.z - moved.z};
    motion result;
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 4; j++)
            result.m[i][j] = (float)(j < 3 ? turn->m[i][j] : shift[i]);
    return result;
}

static motion motion_of(const firn_similarity *l, const firn_matrix *g, const firn_matrix *turn,
                        firn_vector centre_px)
{
    firn_matrix back = firn_matrix_transpose(turn), r = firn_matrix_product(turn, g);
    r = firn_matrix_product(&r, &back);
    return motion_between(l, &r, centre_px, centre_px);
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
    int side = l->box_px;
    float last = (float)(side - 1);
    const float at[3] = {coordinate(m->m[0], p, last), coordinate(m->m[1], p, last),
                         coordinate(m->m[2], p, last)};
    return l->has_splines ? firn_splines_at(l->map, side, at)
                          : firn_map_interpolate(l->map, side, at[0], at[1], at[2]);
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

firn_status firn_similarity_keep_features(firn_similarity *similarity, firn_vector centre_px,
                                          firn_error *err)
{
    int box = similarity->box_px;
    /* The coefficients of splines are the map under a filter that is nearly round. */
    FIRN_TRY(firn_map_features(similarity->map, box, centre_px, box, similarity->map, err));
    firn_matrix identity = firn_matrix_identity();
    motion m = motion_between(similarity, &identity, centre_px, centre_px);
    for (int i = 0; i < similarity->point_count; i++)
        similarity->points[i].value = copy_of(similarity, &m, &similarity->points[i]);
    return FIRN_OK;
}

double firn_similarity_correlation(const firn_similarity *similarity, const firn_symmetry *group,
                                   const firn_matrix *turn, firn_vector centre_px)
{
    double cross = 0, own = 0, copied = 0;
    for (int g = 1; g < group->order; g++) {
        motion m = motion_of(similarity, &group->operators[g], turn, centre_px);
        for (int i = 0; i < similarity->point_count; i++) {
            const firn_similarity_point *p = &similarity->points[i];
            double a = p->value, b = copy_of(similarity, &m, p);
            cross += a * b;
            own += a * a;
            copied += b * b;
        }
    }
    return own * copied > 0 ? cross / sqrt(own * copied) : 0;
}

double firn_similarity_match(const firn_similarity *similarity, const firn_similarity *other,
                             const firn_matrix *turn, firn_vector from_px, firn_vector to_px,
                             int stride)
{
    motion m = motion_between(other, turn, from_px, to_px);
    double n = 0, own = 0, copied = 0, own_squares = 0, copied_squares = 0, cross = 0;
    for (int i = stride / 2; i < similarity->point_count; i += stride) {
        const firn_similarity_point *p = &similarity->points[i];
        double a = p->value, b = copy_of(other, &m, p);
        n++;
        own += a;
        copied += b;
        own_squares += a * a;
        copied_squares += b * b;
        cross += a * b;
    }
    double spreads = (n * own_squares - own * own) * (n * copied_squares - copied * copied);
    return spreads > 0 ? (n * cross - own * copied) / sqrt(spreads) : 0;
}
