#include "volume/distance.h"

#include <omp.h>

#include "base/alloc.h"
#include "base/math.h"

/* The parabola height + (i - apex)^2, which is the lowest from position `from` on. */
typedef struct {
    int apex, from;
    int32_t height;
} parabola;

/* Plain distances along z, for one row of every section. */
static void scan_sections(int box, float *rows)
{
    size_t stride = (size_t)box * box;
    for (int x = 0; x < box; x++)
        rows[x] = rows[x] != 0 ? 0 : INFINITY;
    for (int z = 1; z < box; z++) {
        float *row = rows + z * stride;
        const float *before = row - stride;
        for (int x = 0; x < box; x++)
            row[x] = row[x] != 0 ? 0 : before[x] + 1;
    }
    for (int z = box - 2; z >= 0; z--) {
        float *row = rows + z * stride;
        const float *after = row + stride;
        for (int x = 0; x < box; x++)
            row[x] = after[x] + 1 < row[x] ? after[x] + 1 : row[x];
    }
}

static int32_t height_at(const parabola *p, int position)
{
    return p->height + (position - p->apex) * (position - p->apex);
}

/* The lower envelope of the parabolas that stand on the line's values; gives their number. */
static int find_envelope(const float *line, size_t stride, int box, float limit, parabola *envelope)
{
    int count = 0;
    for (int i = 0; i < box; i++) {
        if (line[i * stride] >= limit)
            continue;
        parabola next = {i, 0, (int32_t)line[i * stride]};
        for (; count > 0; count--) {
            const parabola *last = &envelope[count - 1];
            if (height_at(last, last->from) <= height_at(&next, last->from)) {
                next.from = 1 + (height_at(&next, 0) - height_at(last, 0)) / (2 * (i - last->apex));
                break;
            }
        }
        if (next.from < box)
            envelope[count++] = next;
    }
    return count;
}

static void transform_line(float *line, size_t stride, int box, float limit, parabola *envelope)
{
    int end = box;
    for (int p = find_envelope(line, stride, box, limit, envelope) - 1; p >= 0; p--) {
        for (int i = envelope[p].from; i < end; i++)
            line[i * stride] = (float)height_at(&envelope[p], i);
        end = envelope[p].from;
    }
}

static void transform_section(int box, float limit, parabola *envelope, float *section)
{
    bool in_reach = false;
    for (int i = 0; i < box * box; i++) {
        section[i] *= section[i];
        in_reach |= section[i] < limit;
    }
    for (int x = 0; in_reach && x < box; x++)
        transform_line(section + x, (size_t)box, box, limit, envelope);
    for (int y = 0; in_reach && y < box; y++)
        transform_line(section + (size_t)y * box, 1, box, limit, envelope);
    for (int i = 0; i < box * box; i++)
        section[i] = section[i] < limit ? section[i] : INFINITY;
}

firn_status firn_map_squared_distances(int box_px, double limit_px, float *values, firn_error *err)
{
    float limit = (float)ceil(fmin(limit_px * limit_px, 3.0 * box_px * box_px));
    parabola *envelopes = NULL;
    FIRN_TRY(FIRN_ALLOCATE(envelopes, (int64_t)omp_get_max_threads() * box_px, err));
#pragma omp parallel
    {
        parabola *envelope = envelopes + (size_t)omp_get_thread_num() * box_px;
#pragma omp for
        for (int y = 0; y < box_px; y++)
            scan_sections(box_px, values + (size_t)y * box_px);
#pragma omp for schedule(dynamic)
        for (int z = 0; z < box_px; z++)
            transform_section(box_px, limit, envelope, values + (size_t)z * box_px * box_px);
    }
    free(envelopes);
    return FIRN_OK;
}
