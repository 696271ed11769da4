#include "geometry/directions.h"

#include "base/alloc.h"
#include "geometry/healpix.h"

enum { BLOCK_PIXELS = 64 };

/* RELION looks for near-duplicates only in lists shorter than this. */
enum { SHORT_LIST = 4000 };

struct firn_pixel_block {
    uint64_t listed; /* a bit for each pixel */
    int32_t before;  /* listed pixels in all earlier blocks */
};

static size_t block_count(int order)
{
    return ((size_t)FIRN_HEALPIX_FACES << (2 * order)) / BLOCK_PIXELS + 1;
}

static uint64_t bit_of(int32_t pixel)
{
    return (uint64_t)1 << (pixel % BLOCK_PIXELS);
}

static void list_range(firn_directions *directions, int32_t first, int32_t end)
{
    while (first < end) {
        bool whole = first % BLOCK_PIXELS == 0 && end - first >= BLOCK_PIXELS;
        directions->blocks[first / BLOCK_PIXELS].listed |= whole ? UINT64_MAX : bit_of(first);
        first += whole ? BLOCK_PIXELS : 1;
    }
}

/* Whole rows of pixel centres lie exactly on some borders, where rounding decides. This order of
 * operations, and the tests in degrees below, give the same lists as RELION 3.1.3. */
static firn_euler pixel_angles(int order, int32_t pixel)
{
    firn_direction d = firn_healpix_direction(order, pixel);
    double rot_deg = d.rot_rad * 180 / FIRN_PI;
    return (firn_euler){rot_deg > 180 ? rot_deg - 360 : rot_deg, acos(d.cos_tilt) * 180 / FIRN_PI,
                        0};
}

static bool in_asymmetric_unit(const firn_symmetry *symmetry, firn_euler angles)
{
    if (symmetry->family == 'C')
        return fabs(angles.rot_deg) <= 180.0 / symmetry->order;
    if (symmetry->family == 'D') {
        double half_width_deg = 360.0 / symmetry->order;
        bool in_wedge =
            angles.rot_deg >= 90 - half_width_deg && angles.rot_deg <= 90 + half_width_deg;
        return angles.tilt_deg <= 90 && (in_wedge || symmetry->order == 2);
    }
    firn_vector direction = firn_viewing_direction(angles.rot_deg, angles.tilt_deg);
    return firn_symmetry_depth(symmetry, direction) >= 0;
}

bool firn_tilt_is_limited(double limit_tilt_deg)
{
    return fabs(limit_tilt_deg) < 90 && limit_tilt_deg != 0;
}

/* How far a tilt of 0 to 180 degrees lies within the limit; negative outside. */
static double tilt_margin_deg(double limit_deg, double tilt_deg)
{
    if (!firn_tilt_is_limited(limit_deg))
        return 180;
    double from_axis_deg = tilt_deg > 90 ? 180 - tilt_deg : tilt_deg;
    return limit_deg > 0 ? from_axis_deg - limit_deg : -limit_deg - from_axis_deg;
}

/* Lists the wanted descendants of a pixel, dividing only pixels that a border may cross. */
static void list_within(firn_directions *directions, double limit_tilt_deg, int order,
                        int32_t pixel)
{
    firn_euler angles = pixel_angles(order, pixel);
    double tilt_margin = tilt_margin_deg(limit_tilt_deg, angles.tilt_deg) * FIRN_RAD_PER_DEG;
    int levels = directions->healpix_order - order;
    if (levels == 0) {
        if (tilt_margin >= 0 && in_asymmetric_unit(directions->symmetry, angles))
            list_range(directions, pixel, pixel + 1);
        return;
    }
    firn_vector centre = firn_viewing_direction(angles.rot_deg, angles.tilt_deg);
    double margin = fmin(tilt_margin, asin(firn_symmetry_depth(directions->symmetry, centre)));
    double radius = firn_healpix_radius_rad(order);
    if (margin > radius)
        list_range(directions, pixel << (2 * levels), (pixel + 1) << (2 * levels));
    else if (margin >= -radius)
        for (int child = 0; child < 4; child++)
            list_within(directions, limit_tilt_deg, order + 1, 4 * pixel + child);
}

static void count_listed(firn_directions *directions)
{
    directions->count = 0;
    for (size_t b = 0; b < block_count(directions->healpix_order); b++) {
        directions->blocks[b].before = directions->count;
        directions->count += __builtin_popcountll(directions->blocks[b].listed);
    }
}

static void write_pixels(firn_directions *directions)
{
    int32_t *pixel = directions->pixels;
    for (size_t b = 0; b < block_count(directions->healpix_order); b++)
        for (uint64_t bits = directions->blocks[b].listed; bits; bits &= bits - 1)
            *pixel++ = (int32_t)b * BLOCK_PIXELS + __builtin_ctzll(bits);
}

/* Drops each direction that has a symmetry mate within half a pixel radius of an earlier, kept
 * one. */
static void drop_near_duplicates(firn_directions *directions)
{
    const firn_symmetry *symmetry = directions->symmetry;
    double reach = firn_healpix_radius_rad(directions->healpix_order) / 2, near = cos(reach);
    firn_vector kept[SHORT_LIST];
    int kept_count = 0;
    for (int32_t i = 0; i < directions->count; i++) {
        int32_t pixel = directions->pixels[i];
        firn_vector centre = firn_healpix_vector(directions->healpix_order, pixel);
        bool duplicate = false;
        for (int g = 1; g < symmetry->order && !duplicate; g++) {
            firn_vector mate = firn_matrix_apply(&symmetry->operators[g], centre);
            if (firn_symmetry_depth(symmetry, mate) < -reach)
                continue;
            for (int k = 0; k < kept_count && !duplicate; k++)
                duplicate = firn_vector_dot(mate, kept[k]) > near;
        }
        if (duplicate)
            directions->blocks[pixel / BLOCK_PIXELS].listed &= ~bit_of(pixel);
        else
            kept[kept_count++] = centre;
    }
    count_listed(directions);
    write_pixels(directions);
}

static firn_status fill(firn_directions *directions, double limit_tilt_deg, firn_error *err)
{
    int order = directions->healpix_order;
    directions->blocks = calloc(block_count(order), sizeof *directions->blocks);
    if (!directions->blocks)
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory for HEALPix order %d", order);
    for (int face = 0; face < FIRN_HEALPIX_FACES; face++)
        list_within(directions, limit_tilt_deg, 0, face);
    count_listed(directions);
    if (directions->count == 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "no direction of HEALPix order %d lies in the asymmetric unit of %s%s; "
                         "raise --healpix_order",
                         order, directions->symmetry->name,
                         fabs(limit_tilt_deg) < 90 ? " and within --limit_tilt" : "");
    directions->pixels = calloc((size_t)directions->count, sizeof *directions->pixels);
    if (!directions->pixels)
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory for the %d directions of order %d",
                         directions->count, order);
    write_pixels(directions);
    if (directions->count < SHORT_LIST)
        drop_near_duplicates(directions);
    return FIRN_OK;
}

firn_status firn_directions_create(const firn_symmetry *symmetry, int healpix_order,
                                   double limit_tilt_deg, firn_directions **out, firn_error *err)
{
    *out = NULL;
    if (healpix_order < 0 || healpix_order > FIRN_LARGEST_HEALPIX_ORDER)
        return firn_fail(err, FIRN_BAD_INPUT, "HEALPix order %d is not between 0 and %d",
                         healpix_order, FIRN_LARGEST_HEALPIX_ORDER);
    firn_directions *directions = NULL;
    FIRN_TRY(FIRN_ALLOCATE(directions, 1, err));
    directions->symmetry = symmetry;
    directions->healpix_order = healpix_order;
    firn_status status = fill(directions, limit_tilt_deg, err);
    if (status == FIRN_OK)
        *out = directions;
    else
        firn_directions_free(directions);
    return status;
}

void firn_directions_free(firn_directions *directions)
{
    if (!directions)
        return;
    free(directions->pixels);
    free(directions->blocks);
    free(directions);
}

firn_euler firn_directions_angles(const firn_directions *directions, int32_t index)
{
    return pixel_angles(directions->healpix_order, directions->pixels[index]);
}

int32_t firn_directions_before(const firn_directions *directions, int32_t pixel)
{
    const firn_pixel_block *block = &directions->blocks[pixel / BLOCK_PIXELS];
    return block->before + __builtin_popcountll(block->listed & (bit_of(pixel) - 1));
}

int32_t firn_directions_find(const firn_directions *directions, int32_t pixel)
{
    bool listed = directions->blocks[pixel / BLOCK_PIXELS].listed & bit_of(pixel);
    return listed ? firn_directions_before(directions, pixel) : -1;
}
