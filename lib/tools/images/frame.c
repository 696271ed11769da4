#include "tools/images/frame.h"

#include <string.h>

void firn_frame_window(const float *values, firn_extent from, firn_extent to, float fill,
                       float *out)
{
    int offset = from.nx / 2 - to.nx / 2, first = offset < 0 ? -offset : 0;
    size_t shared = (size_t)(from.nx < to.nx ? from.nx : to.nx);
    for (int z = 0; z < to.nz; z++) {
        for (int y = 0; y < to.ny; y++, out += to.nx) {
            int old_y = y - to.ny / 2 + from.ny / 2, old_z = z - to.nz / 2 + from.nz / 2;
            bool inside = old_y >= 0 && old_y < from.ny && old_z >= 0 && old_z < from.nz;
            if (!inside || to.nx > from.nx)
                for (int x = 0; x < to.nx; x++)
                    out[x] = fill;
            if (inside)
                memcpy(out + first,
                       values + ((size_t)old_z * from.ny + old_y) * from.nx + first + offset,
                       shared * sizeof *out);
        }
    }
}

static size_t nearest_source(int index, int from, int to)
{
    int source = index - to / 2 + from / 2;
    return (size_t)(source < 0 ? 0 : source < from ? source : from - 1);
}

void firn_frame_window_repeating(const float *values, firn_extent from, firn_extent to, float *out)
{
    for (int z = 0; z < to.nz; z++) {
        for (int y = 0; y < to.ny; y++) {
            size_t row =
                nearest_source(z, from.nz, to.nz) * from.ny + nearest_source(y, from.ny, to.ny);
            for (int x = 0; x < to.nx; x++)
                *out++ = values[row * from.nx + nearest_source(x, from.nx, to.nx)];
        }
    }
}

/* The values as [outer][length][inner], where length runs along the axis. */
typedef struct {
    size_t outer, inner;
    int length;
} axis_view;

static axis_view view_along(firn_extent extent, int axis)
{
    size_t nx = (size_t)extent.nx, ny = (size_t)extent.ny, nz = (size_t)extent.nz;
    return axis == 0   ? (axis_view){ny * nz, 1, extent.nx}
           : axis == 1 ? (axis_view){nz, nx, extent.ny}
                       : (axis_view){1, nx * ny, extent.nz};
}

void firn_frame_mirror(const float *values, firn_extent extent, int axis, int pivot, float *out)
{
    axis_view view = view_along(extent, axis);
    for (size_t outer = 0; outer < view.outer; outer++, values += view.length * view.inner) {
        for (int i = 0; i < view.length; i++, out += view.inner) {
            size_t source = pivot - i < view.length ? (size_t)(pivot - i) : 0;
            if (axis == 0)
                *out = values[source];
            else
                memcpy(out, values + source * view.inner, view.inner * sizeof *out);
        }
    }
}

void firn_frame_transpose(const float *values, int box_px, bool other_diagonal, float *out)
{
    enum { BAND = 16 }; /* rows at a time, so that whole cache lines are read */
    size_t box = (size_t)box_px, last = box * box - 1;
    for (size_t first = 0; first < box; first += BAND)
        for (size_t x = 0; x < box; x++)
            for (size_t y = first; y < first + BAND && y < box; y++)
                out[y * box + x] = values[other_diagonal ? last - (x * box + y) : x * box + y];
}

void firn_frame_shift(const float *values, firn_extent extent, int axis, double shift_px,
                      float *out)
{
    axis_view view = view_along(extent, axis);
    double offset = fmin(fmax(-shift_px, -view.length), view.length);
    int whole = (int)floor(offset);
    float fraction = (float)(offset - whole);
    int span = fraction > 0, first = whole < 0 ? -whole : 0;
    int end = whole + span > 0 ? view.length - whole - span : view.length;
    size_t line = (size_t)view.length * view.inner, step = (size_t)span * view.inner;
    memset(out, 0, view.outer * line * sizeof *out);
    for (size_t outer = 0; outer < view.outer && first < end; outer++) {
        const float *low = values + outer * line + (size_t)(first + whole) * view.inner;
        float *to = out + outer * line + (size_t)first * view.inner;
        for (size_t i = 0; i < (size_t)(end - first) * view.inner; i++)
            to[i] = low[i] + fraction * (low[i + step] - low[i]);
    }
}

/* A row of positions that starts at (u, v), and advances by (du, dv). */
typedef struct {
    double u, v, du, dv;
} line;

static bool is_inside(line l, int x, firn_extent extent)
{
    const double slack_px = 1e-6;
    double u = l.u + x * l.du, v = l.v + x * l.dv;
    return u > -slack_px && u < extent.nx - 1 + slack_px && v > -slack_px &&
           v < extent.ny - 1 + slack_px;
}

FIRN_WIDE_CLONES static void sample_line(const float *values, firn_extent extent, line l, int first,
                                         int end, float *restrict row)
{
    int nx = extent.nx, ny = extent.ny;
#pragma omp simd
    for (int x = first; x < end; x++) {
        double u = l.u + x * l.du, v = l.v + x * l.dv;
        int i = (int)u, j = (int)v, low = j * nx + i;
        int right = i < nx - 1, high = j < ny - 1 ? low + nx : low;
        float across = (float)(u - i), up = (float)(v - j);
        float below = values[low] + across * (values[low + right] - values[low]);
        float above = values[high] + across * (values[high + right] - values[high]);
        row[x] = below + up * (above - below);
    }
}

void firn_frame_align(const float *values, firn_extent extent, const double shift_px[2],
                      double psi_deg, float *out)
{
    int centre_x = extent.nx / 2, centre_y = extent.ny / 2;
    double c = cos(psi_deg * FIRN_RAD_PER_DEG), s = sin(psi_deg * FIRN_RAD_PER_DEG);
    for (int y = -centre_y; y < extent.ny - centre_y; y++, out += extent.nx) {
        line l = {s * y - c * centre_x - shift_px[0] + centre_x,
                  c * y + s * centre_x - shift_px[1] + centre_y, c, -s};
        int first = 0, end = extent.nx;
        while (first < end && !is_inside(l, first, extent))
            out[first++] = 0;
        while (first < end && !is_inside(l, end - 1, extent))
            out[--end] = 0;
        sample_line(values, extent, l, first, end, out);
    }
}
