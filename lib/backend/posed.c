#include "backend/posed.h"

#include "optics/dose_math.h"

typedef struct {
    int ring; /* floor(|q|) */
    float angle;
    int place; /* in the plane */
} ring_pixel;

static int compare_pixels(const void *a, const void *b)
{
    const ring_pixel *left = a, *right = b;
    if (left->ring != right->ring)
        return left->ring - right->ring;
    if (left->angle != right->angle)
        return left->angle < right->angle ? -1 : 1;
    return left->place - right->place;
}

static firn_status take_arrays(firn_pool *pool, int shell_count, firn_posed_pixels *pixels,
                               firn_error *err)
{
    int length = (pixels->count / FIRN_PLANE_BLOCK + 2) * FIRN_PLANE_BLOCK;
    float **reals[] = {&pixels->damage_rate, &pixels->kx, &pixels->ky, &pixels->sx,
                       &pixels->sy,          &pixels->qx, &pixels->qy, &pixels->even_rad};
    for (size_t i = 0; i < sizeof reals / sizeof *reals; i++)
        FIRN_TRY(FIRN_TAKE(pool, *reals[i], length, err));
    FIRN_TRY(FIRN_TAKE(pool, pixels->source, length, err));
    FIRN_TRY(FIRN_TAKE(pool, pixels->shell, length, err));
    FIRN_TRY(FIRN_TAKE(pool, pixels->correction, length, err));
    return FIRN_TAKE(pool, pixels->ends, shell_count, err);
}

static void copy_pixel(const firn_plane *plane, const firn_group_optics *optics, int from, int i,
                       firn_posed_pixels *pixels)
{
    int source = pixels->source[i] = plane->source[from];
    firn_complex factor = optics->correction ? optics->correction[source] : (firn_complex){1, 0};
    pixels->shell[i] = (int32_t)(hypotf(plane->qx[from], plane->qy[from]) + 0.5f);
    pixels->kx[i] = plane->kx[from];
    pixels->ky[i] = plane->ky[from];
    pixels->sx[i] = plane->sx[from];
    pixels->sy[i] = plane->sy[from];
    pixels->damage_rate[i] =
        firn_damage_rate(0, pixels->sx[i] * pixels->sx[i] + pixels->sy[i] * pixels->sy[i]);
    pixels->qx[i] = plane->qx[from];
    pixels->qy[i] = plane->qy[from];
    pixels->even_rad[i] = optics->even_aberration_rad ? optics->even_aberration_rad[source] : 0;
    pixels->correction[i] =
        firn_complex_scaled(factor, 1 / ((float)plane->box_px * (float)plane->box_px));
}

firn_status firn_posed_pixels_list(const firn_plane *plane, const firn_group_optics *optics,
                                   int shell_count, firn_pool *pool, firn_posed_pixels *pixels,
                                   firn_error *err)
{
    ring_pixel *order = NULL;
    *pixels = (firn_posed_pixels){.box_px = plane->box_px, .premultiplied = optics->premultiplied};
    FIRN_TRY(FIRN_ALLOCATE(order, plane->predicted_count, err));
    for (int i = 0; i < plane->predicted_count; i++) {
        float radius = hypotf(plane->qx[i], plane->qy[i]);
        if (radius > 0 && (int)radius < shell_count - 1)
            order[pixels->count++] =
                (ring_pixel){(int)radius, atan2f(plane->ky[i], plane->kx[i]), i};
    }
    qsort(order, (size_t)pixels->count, sizeof *order, compare_pixels);
    firn_status status = take_arrays(pool, shell_count, pixels, err);
    for (int i = 0; status == FIRN_OK && i < pixels->count; i++) {
        copy_pixel(plane, optics, order[i].place, i, pixels);
        for (int last = order[i].ring + 1; last < shell_count; last++)
            pixels->ends[last] = i + 1;
    }
    free(order);
    return status;
}

void firn_posed_add_sums(firn_sum *sums, const firn_sum *more, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        sums[i] = (firn_sum){sums[i].re + more[i].re, sums[i].im + more[i].im,
                             sums[i].weight + more[i].weight, 0};
}
