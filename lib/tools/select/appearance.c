#include "tools/select/appearance.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/sort.h"
#include "geometry/rotation.h"
#include "volume/alignment/motion.h"
#include "volume/filter.h"

/* Classes are judged at about so many pixels across the mask, whatever their own sampling. */
enum { MASK_PX_2D = 48, MASK_PX_3D = 32 };

typedef struct {
    firn_fourier *fourier;
    int box_px, dimensions, count;
    double diameter_px;
    float *values, *smooth;
    int *rings;  /* each pixel's distance from the centre; negative outside the mask */
    int *pieces; /* which connected piece of the dense part it is in, from 1 */
    int *queue;
    double *list;
} workspace;

static void release(workspace *w)
{
    firn_fourier_free(w->fourier);
    free(w->values);
    free(w->smooth);
    free(w->rings);
    free(w->pieces);
    free(w->queue);
    free(w->list);
}

/* From the centre. */
static firn_vector place_of(const workspace *w, int pixel)
{
    int n = w->box_px, x = pixel % n - n / 2, y = pixel / n % n - n / 2;
    int z = w->dimensions == 3 ? pixel / n / n - n / 2 : 0;
    return (firn_vector){x, y, z};
}

static firn_status shrink(const firn_class_image *image, workspace *w, firn_error *err)
{
    int box = image->box_px, dimensions = w->dimensions = image->dimensions;
    double share = image->diameter_px >= 8 ? fmin(image->diameter_px / box, 1) : 1;
    double wanted_px = (dimensions == 2 ? MASK_PX_2D : MASK_PX_3D) / share;
    w->box_px = (int)fmin(box, 2 * ceil(wanted_px / 2));
    w->diameter_px = share * w->box_px;
    w->count = (int)pow(w->box_px, dimensions);
    FIRN_TRY(FIRN_ALLOCATE(w->values, w->count, err));
    FIRN_TRY(FIRN_ALLOCATE(w->smooth, w->count, err));
    FIRN_TRY(FIRN_ALLOCATE(w->rings, w->count, err));
    FIRN_TRY(FIRN_ALLOCATE(w->pieces, w->count, err));
    FIRN_TRY(FIRN_ALLOCATE(w->queue, w->count, err));
    FIRN_TRY(FIRN_ALLOCATE(w->list, w->count, err));
    FIRN_TRY(firn_fourier_create(w->box_px, dimensions, &w->fourier, err));
    FIRN_TRY(firn_map_rescale(image->values, dimensions, box, w->box_px, w->values, err));
    for (int i = 0; i < w->count; i++) {
        firn_vector place = place_of(w, i);
        double radius = sqrt(firn_vector_dot(place, place));
        w->rings[i] = 2 * radius < w->diameter_px ? (int)radius : -1;
    }
    return FIRN_OK;
}

/* With a Gaussian whose deviation is a share of the mask's diameter, into w->smooth. */
static firn_status blur(const float *values, double share, workspace *w, firn_error *err)
{
    firn_filter filter = {0};
    firn_status status = firn_filter_start(w->box_px, w->dimensions, &filter, err);
    if (status == FIRN_OK) {
        firn_filter_bfactor(&filter, 8 * pow(FIRN_PI * w->diameter_px * share, 2), 1);
        firn_fourier_forward(w->fourier, values);
        firn_fourier_multiply(w->fourier, filter.gains);
        firn_fourier_inverse(w->fourier, w->smooth);
    }
    firn_filter_release(&filter);
    return status;
}

/* Averages an image in whole rings about a pixel, into w->list. Gives the share of the power within
 * the radius that this keeps. */
static double average_rings(const float *image, int centre, double radius_px, workspace *w)
{
    int box = w->box_px;
    double *sums = w->list, *sizes = w->list + box, power = 0, kept = 0;
    memset(w->list, 0, 2 * (size_t)box * sizeof *w->list);
    for (int y = 0; y < box; y++)
        for (int x = 0; x < box; x++) {
            int across = x - centre % box, down = y - centre / box;
            int squared = across * across + down * down;
            if (squared >= radius_px * radius_px)
                continue;
            int ring = (int)lround(sqrt(squared));
            sums[ring] += image[y * box + x];
            sizes[ring]++;
            power += (double)image[y * box + x] * image[y * box + x];
        }
    for (int ring = 0; ring < box; ring++) {
        sums[ring] /= fmax(sizes[ring], 1);
        kept += sums[ring] * sums[ring] * sizes[ring];
    }
    return kept / power;
}

/* An average is round if rings hold most of its detail. Those of a blurred blob hold about half. */
static firn_status round_off(workspace *w, bool *is_round, firn_error *err)
{
    FIRN_TRY(blur(w->values, 1.0 / 15, w, err));
    for (int i = 0; i < w->count; i++)
        w->smooth[i] = w->values[i] - w->smooth[i];
    double best = 0.82;
    int centre = -1;
    for (int i = 0; i < w->count; i++) {
        if (w->rings[i] < 0 || w->rings[i] > 0.2 * w->diameter_px)
            continue;
        double share = average_rings(w->smooth, i, 0.38 * w->diameter_px, w);
        centre = share > best ? i : centre;
        best = fmax(best, share);
    }
    *is_round = centre >= 0;
    if (!*is_round)
        return FIRN_OK;
    average_rings(w->values, centre, w->diameter_px / 2, w);
    for (int i = 0; i < w->count; i++)
        w->values[i] = w->rings[i] < 0 ? 0 : (float)w->list[w->rings[i]];
    return FIRN_OK;
}

/* Of w->smooth within the mask. */
static double quantile(workspace *w, double share)
{
    int count = 0;
    for (int i = 0; i < w->count; i++)
        if (w->rings[i] >= 0)
            w->list[count++] = w->smooth[i];
    firn_sort_reals(w->list, count);
    return w->list[(int)(share * count)];
}

static bool is_unclaimed(const workspace *w, int pixel, double level)
{
    return pixel >= 0 && pixel < w->count && w->rings[pixel] >= 0 && w->pieces[pixel] == 0 &&
           w->smooth[pixel] > level;
}

/* Gives the sum of the piece that a pixel is in. */
static double claim_piece(workspace *w, int start, int piece, double level)
{
    double sum = 0;
    int count = 0;
    w->queue[count++] = start;
    w->pieces[start] = piece;
    while (count > 0) {
        int pixel = w->queue[--count];
        sum += w->smooth[pixel];
        for (int step = 1; step < w->count; step *= w->box_px)
            for (int next = pixel - step; next <= pixel + step; next += 2 * step)
                if (is_unclaimed(w, next, level)) {
                    w->pieces[next] = piece;
                    w->queue[count++] = next;
                }
    }
    return sum;
}

/* Leaves 1 in w->smooth for the body, and 0 elsewhere. A piece of half the largest one's mass
 * belongs to it, as do the halves of a dumbbell. A smaller one is a neighbour or a speck. */
static void find_body(workspace *w)
{
    double solvent = fmax(quantile(w, 0.2), 0), top = quantile(w, w->dimensions == 2 ? 0.97 : 0.99);
    double level = solvent + 0.3 * fmax(top - solvent, 0), largest = 0;
    int piece = 0;
    memset(w->pieces, 0, (size_t)w->count * sizeof *w->pieces);
    for (int i = 0; i < w->count; i++)
        if (is_unclaimed(w, i, level)) {
            w->list[piece] = claim_piece(w, i, piece + 1, level);
            largest = fmax(largest, w->list[piece++]);
        }
    for (int i = 0; i < w->count; i++)
        w->smooth[i] = w->pieces[i] > 0 && w->list[w->pieces[i] - 1] >= largest / 2 ? 1 : 0;
}

static firn_vector plus_times(firn_vector a, firn_vector b, double factor)
{
    return (firn_vector){a.x + factor * b.x, a.y + factor * b.y, a.z + factor * b.z};
}

/* The long axis is found by power iteration. */
static double body_length(const workspace *w, double size)
{
    firn_vector centre = {0}, axis = {0.48, 0.6, 0.64};
    for (int i = 0; i < w->count; i++)
        centre = plus_times(centre, place_of(w, i), w->smooth[i] / size);
    double variance = 0;
    for (int step = 0; step < 8; step++) {
        firn_vector sum = {0};
        for (int i = 0; i < w->count; i++) {
            if (w->smooth[i] == 0)
                continue;
            firn_vector arm = plus_times(place_of(w, i), centre, -1);
            sum = plus_times(sum, arm, firn_vector_dot(arm, axis) / size);
        }
        variance = sqrt(firn_vector_dot(sum, sum));
        axis = plus_times((firn_vector){0}, sum, 1 / fmax(variance, 1e-9));
    }
    return sqrt(12 * variance) / w->diameter_px;
}

static void weigh_body(const workspace *w, firn_appearance *out)
{
    double sum = 0, power = 0, size = 0, mask_size = 0;
    for (int i = 0; i < w->count; i++) {
        sum += w->smooth[i] * w->values[i];
        power += (double)w->smooth[i] * w->values[i] * w->values[i];
        size += w->smooth[i];
        mask_size += w->rings[i] >= 0;
    }
    size = fmax(size, 1);
    *out = (firn_appearance){fmax(sum, 0) / mask_size, sqrt(power / size), body_length(w, size),
                             INFINITY};
}

/* Each ring's mean is taken off, since a dark halo, or the flank of a particle that fills its mask,
 * is no clutter. w->smooth is the blurred body; at least a fifth of the mask counts. */
static double background_deviation(workspace *w)
{
    double limit = fmax(0.02, quantile(w, 0.2)), power = 0, count = 0;
    double *sums = w->list, *sizes = w->list + w->box_px;
    memset(w->list, 0, 2 * (size_t)w->box_px * sizeof *w->list);
    for (int i = 0; i < w->count; i++)
        if (w->rings[i] >= 0 && w->smooth[i] <= limit) {
            sums[w->rings[i]] += w->values[i];
            sizes[w->rings[i]]++;
            power += (double)w->values[i] * w->values[i];
            count++;
        }
    for (int ring = 0; ring < w->box_px; ring++)
        power -= sums[ring] * sums[ring] / fmax(sizes[ring], 1);
    return sqrt(fmax(power, 0) / count);
}

static firn_status measure(workspace *w, firn_appearance *out, firn_error *err)
{
    FIRN_TRY(blur(w->values, 1.0 / 30, w, err));
    find_body(w);
    weigh_body(w, out);
    FIRN_TRY(blur(w->smooth, 1.0 / 30, w, err));
    if (out->mass > 0)
        out->clutter = background_deviation(w) / out->contrast;
    return FIRN_OK;
}

static firn_status measure_without_neighbours(workspace *w, firn_appearance *out, firn_error *err)
{
    const double fair_clutter = 0.08;
    bool is_round = false;
    FIRN_TRY(measure(w, out, err));
    if (w->dimensions == 2 && out->clutter > fair_clutter)
        FIRN_TRY(round_off(w, &is_round, err));
    if (!is_round)
        return FIRN_OK;
    FIRN_TRY(measure(w, out, err));
    out->clutter = fmax(out->clutter, fair_clutter);
    return FIRN_OK;
}

firn_status firn_appearance_measure(const firn_class_image *image, firn_appearance *out,
                                    firn_error *err)
{
    workspace w = {0};
    firn_status status = shrink(image, &w, err);
    if (status == FIRN_OK)
        status = measure_without_neighbours(&w, out, err);
    release(&w);
    return status;
}
