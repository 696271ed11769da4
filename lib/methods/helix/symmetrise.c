/* The masks of a helical map, and its symmetry in real space. */
#include <omp.h>
#include <string.h>

#include "base/buffer.h"
#include "methods/helix/maps.h"
#include "methods/helix/slab.h"

static double radius_px(double diameter_angstrom, const firn_helix_box *box)
{
    return diameter_angstrom / (2 * box->pixel_angstrom);
}

static float wall_mask(const firn_helix_options *options, const firn_helix_box *box, int x, int y)
{
    float rho = sqrtf((float)(x * x + y * y)), edge = (float)box->edge_px;
    float inner = (float)radius_px(options->inner_diameter_angstrom, box);
    float outer = (float)radius_px(options->outer_diameter_angstrom, box);
    return rho < inner ? firn_soft_step(inner - rho, 0, edge) : firn_soft_step(rho, outer, edge);
}

void firn_helix_cylinder_mask(const firn_helix_options *options, const firn_helix_box *box,
                              float *mask)
{
    int side = box->box_px;
    size_t plane = (size_t)side * (size_t)side;
    for (int y = 0; y < side; y++)
        for (int x = 0; x < side; x++)
            mask[y * side + x] = wall_mask(options, box, x - side / 2, y - side / 2);
#pragma omp parallel for
    for (int z = 1; z < side; z++)
        memcpy(mask + (size_t)z * plane, mask, plane * sizeof *mask);
}

/* A power of the screw that takes some planes into the slab: z goes to z + lift + fraction. */
typedef struct {
    firn_slab_turn turn;
    int lift, first, last; /* the planes that it serves */
    float fraction;
} power;

typedef struct {
    const firn_helix_options *options;
    const firn_helix_box *box;
    firn_slab slab;
    firn_pool pool; /* holds the arrays below */
    int power_count;
    power *powers;
    float *inverse_count; /* by plane of the box: 1 over the number of powers that serve it */
    int sphere_length;
    float *sphere; /* by squared radius; 0 from sphere_length on */
    float *scratch;
} symmetriser;

static firn_status list_powers(symmetriser *s, firn_helix helix, firn_error *err)
{
    int side = s->box->box_px, centre = side / 2;
    double rise_px = helix.rise_angstrom / s->box->pixel_angstrom, half = s->slab.half_height_px;
    int most = (int)((centre + half) / rise_px);
    FIRN_TRY(FIRN_TAKE(&s->pool, s->powers, 2 * most + 1, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->inverse_count, side, err));
    for (int j = -most; j <= most; j++) {
        double lift = j * rise_px;
        power p = {.turn = firn_slab_turn_by(j * helix.twist_deg),
                   .lift = (int)floor(lift),
                   .first = (int)fmax(ceil(-half - lift), -centre),
                   .last = (int)fmin(floor(half - lift), side - 1 - centre),
                   .fraction = (float)(lift - floor(lift))};
        if (p.first <= p.last)
            s->powers[s->power_count++] = p;
        for (int z = p.first; z <= p.last; z++)
            s->inverse_count[z + centre]++;
    }
    for (int z = 0; z < side; z++)
        s->inverse_count[z] = 1 / fmaxf(s->inverse_count[z], 1);
    return FIRN_OK;
}

static firn_status tabulate_sphere(symmetriser *s, firn_error *err)
{
    double radius = radius_px(s->box->diameter_angstrom, s->box);
    s->sphere_length = (int)ceil(pow(fmin(radius + s->box->edge_px, s->box->box_px), 2));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->sphere, s->sphere_length, err));
    for (int squared = 0; squared < s->sphere_length; squared++)
        s->sphere[squared] =
            firn_soft_step(sqrtf((float)squared), (float)radius, (float)s->box->edge_px);
    return FIRN_OK;
}

/* Adds the mates of the planes |z| <= depth to sums, which points at z = 0. */
static void add_mates(const symmetriser *s, int x, int y, int depth, float *restrict turned,
                      float *restrict sums)
{
    for (const power *p = s->powers; p < s->powers + s->power_count; p++) {
        int first = p->first > -depth ? p->first : -depth;
        int count = (p->last < depth ? p->last : depth) - first + 1;
        if (count < 1)
            continue;
        firn_slab_point point = firn_slab_turned(s->slab.reach, p->turn, (float)x, (float)y);
        float above = p->fraction, below = 1 - above;
        int padded = (count + FIRN_SLAB_OVERRUN) / FIRN_SLAB_OVERRUN * FIRN_SLAB_OVERRUN;
        firn_slab_read(&s->slab, point, first + p->lift, padded, turned);
        for (ptrdiff_t i = 0; i < count; i++)
            sums[first + i] += below * turned[i] + above * turned[i + 1];
    }
}

/* Fills the zeroed column, which has the box's planes. */
static void symmetrise_column(const symmetriser *s, int x, int y, float *turned, float *column)
{
    int side = s->box->box_px, centre = side / 2, squared = x * x + y * y;
    float wall = wall_mask(s->options, s->box, x, y);
    if (wall == 0 || squared >= s->sphere_length)
        return;
    int depth = (int)fmin(sqrt(s->sphere_length - 1 - squared), centre);
    add_mates(s, x, y, depth, turned, column + centre);
    for (int z = -depth; z <= depth && z + centre < side; z++) {
        float sphere = s->sphere[squared + z * z];
        column[z + centre] *= s->inverse_count[z + centre] * (sphere < wall ? sphere : wall);
    }
}

/* Columns are made this many at a time, and then fill whole cache lines of the map. */
enum { BUNDLE = 16 };

static int64_t scratch_length(int box_px)
{
    return (int64_t)(BUNDLE + 2) * box_px + BUNDLE;
}

FIRN_WIDE_VECTORS static void symmetrise_row(const symmetriser *s, int y, float *scratch,
                                             float *map)
{
    ptrdiff_t side = s->box->box_px;
    int centre = (int)side / 2;
    float *turned = scratch + BUNDLE * side;
    for (int first = 0; first < side; first += BUNDLE) {
        int count = side - first < BUNDLE ? (int)side - first : BUNDLE;
        memset(scratch, 0, (size_t)(BUNDLE * side) * sizeof *scratch);
        for (int i = 0; i < count; i++)
            symmetrise_column(s, first + i - centre, y - centre, turned, scratch + i * side);
        for (ptrdiff_t z = 0; z < side; z++)
            for (int i = 0; i < count; i++)
                map[(z * side + y) * side + first + i] = scratch[i * side + z];
    }
}

static firn_status symmetrise(symmetriser *s, firn_helix helix, float *map, firn_error *err)
{
    const firn_helix_box *box = s->box;
    double reach_px = radius_px(s->options->outer_diameter_angstrom, box) + box->edge_px;
    int64_t length = scratch_length(box->box_px);
    FIRN_TRY(firn_slab_make(s->options, box, fmin(reach_px, box->box_px), map, &s->slab, err));
    FIRN_TRY(list_powers(s, helix, err));
    FIRN_TRY(tabulate_sphere(s, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->scratch, omp_get_max_threads() * length, err));
#pragma omp parallel for schedule(dynamic)
    for (int y = 0; y < box->box_px; y++)
        symmetrise_row(s, y, s->scratch + omp_get_thread_num() * length, map);
    return FIRN_OK;
}

firn_status firn_helix_symmetrise(const firn_helix_options *options, const firn_helix_box *box,
                                  firn_helix helix, float *map, firn_error *err)
{
    if (!(helix.rise_angstrom > 0 && isfinite(helix.rise_angstrom + helix.twist_deg)))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "a twist of %g degrees and a rise of %g A are no helix", helix.twist_deg,
                         helix.rise_angstrom);
    symmetriser s = {.options = options, .box = box};
    firn_status status = symmetrise(&s, helix, map, err);
    free(s.slab.values);
    firn_pool_release(&s.pool);
    return status;
}
