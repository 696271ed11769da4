/* Each voxel within one of an image's plane takes a bilinear sample of it, weighted by its
 * nearness. Threads first make a batch of slices, and then share out the sections of the volume. */
#include "tools/tomography/insertion.h"

#include <omp.h>
#include <string.h>

#include "base/pipeline.h"
#include "base/progress.h"
#include "tools/tomography/window.h"
#include "volume/reconstruction/sums.h"

enum { SLICES_PER_THREAD = 4, FEWEST_SLICES = 32 };

typedef struct {
    int64_t row;
    int frame, half;
    float m[3][3]; /* from a voxel to the image's frequencies, and the distance from its plane */
    int radius;    /* of the voxels that it reaches */
    firn_voxel *origin; /* of rows like those of a section of the grid */
} slice;

typedef struct {
    const firn_tomo_project *project;
    firn_volume_grid grid;
    firn_voxel_sum *const *sums;
    firn_window_cutter cutter;
    slice *slices;
    int count, capacity, stride;
    firn_progress progress;
} batch;

static void orient(const firn_tomo_project *project, slice *own)
{
    const firn_placement *placement = &project->placements[own->row];
    const firn_matrix *tilt =
        &project->tomograms->series[placement->series].frames[own->frame].rotation;
    firn_matrix particle = firn_euler_to_matrix(firn_row_angles(project->table, own->row));
    firn_matrix in_tomogram = firn_matrix_product(&placement->axes, &particle);
    firn_matrix a = firn_matrix_product(tilt, &in_tomogram);
    /* The image's frequency k reads the map at transpose(a) (M k, 0). */
    const firn_geometry *geometry =
        &project->optics->optics[project->optics_rows[own->row]].geometry;
    const double(*mag)[2] = geometry->magnification;
    double determinant = mag[0][0] * mag[1][1] - mag[0][1] * mag[1][0];
    double squared_scale = firn_vector_dot(firn_matrix_row(tilt, 0), firn_matrix_row(tilt, 0));
    for (int i = 0; i < 3; i++) {
        own->m[0][i] =
            (float)((mag[1][1] * a.m[0][i] - mag[0][1] * a.m[1][i]) / determinant / squared_scale);
        own->m[1][i] =
            (float)((mag[0][0] * a.m[1][i] - mag[1][0] * a.m[0][i]) / determinant / squared_scale);
        own->m[2][i] = (float)a.m[2][i];
    }
}

/* Beyond Nyquist, rows repeat and the last column is mirrored. Only voxels outside the map's ball
 * read this, but they leak into its last shell, which then agrees with RELION's. */
static void continue_rim(const batch *job, firn_voxel *origin)
{
    int box = job->grid.box_px, reach = job->grid.reach, stride = job->stride;
    for (int y = -reach; y <= reach; y++) {
        int same = firn_window_frequency((y + box) % box, box);
        if (same != y)
            memcpy(origin + y * stride, origin + same * stride, (size_t)reach * sizeof *origin);
        origin[y * stride + reach] = origin[y * stride + box - reach];
    }
}

static void make_slice(const batch *job, slice *own, int thread)
{
    const firn_tomo_settings *settings = job->project->settings;
    const firn_window *window = firn_window_cut(&job->cutter, own->row, own->frame, thread);
    const float *weights = firn_frame_dose_weights(&job->cutter, own->frame);
    int box = settings->box_px, width = job->cutter.width, last = 0;
    for (int y = 0, i = 0; y < box; y++) {
        int ky = firn_window_frequency(y, box);
        for (int x = 0; x < width; x++, i++) {
            bool kept =
                4 * (x * x + ky * ky) <= box * box && weights[i] > settings->least_dose_weight;
            float h = kept ? window->transfer[i] : 0;
            own->origin[ky * job->stride + x] =
                (firn_voxel){-h * window->transform[i].re, -h * window->transform[i].im, h * h, 0};
            last = kept && y == 0 ? x : last;
        }
    }
    continue_rim(job, own->origin);
    own->radius = last + 1;
    orient(job->project, own);
}

FIRN_WIDE_CLONES static void add_to_section(const batch *job, const slice *own, int z)
{
    const float(*m)[3] = own->m;
    int reach = (int)firn_least(own->radius, job->grid.radius), stride = job->stride;
    float limit = (float)job->grid.reach;
    for (int y = -reach; y <= reach; y++) {
        float start[3];
        for (int i = 0; i < 3; i++)
            start[i] = m[i][1] * (float)y + m[i][2] * (float)z;
        float slope = fabsf(m[2][0]) < 1e-6f ? 1e-6f : m[2][0];
        float one = (-1 - start[2]) / slope, other = (1 - start[2]) / slope;
        float low = one < other ? one : other, high = one < other ? other : one;
        if (high < 0 || low > limit)
            continue;
        int end = (int)firn_least(firn_row_length(own->radius * own->radius, y, z), reach + 1);
        end = high < (float)end ? (int)high + 1 : end;
        firn_voxel_sum *sums = job->sums[own->half] + firn_host_index(job->grid, 0, y, z);
        for (int x = low > 0 ? (int)low + 1 : 0; x < end; x++) {
            float nearness = 1 - fabsf(start[2] + m[2][0] * (float)x);
            float kx = start[0] + m[0][0] * (float)x, ky = start[1] + m[1][0] * (float)x;
            float sign = kx < 0 ? -1.0f : 1.0f;
            kx *= sign;
            ky *= sign;
            if (nearness <= 0 || kx >= limit || fabsf(ky) >= limit)
                continue;
            int column = (int)kx, line = (int)floorf(ky);
            const firn_voxel *corner = own->origin + line * stride + column;
            float fx = kx - (float)column, fy = ky - (float)line;
            firn_voxel near = corner[0] + (corner[1] - corner[0]) * fx;
            firn_voxel far = corner[stride] + (corner[stride + 1] - corner[stride]) * fx;
            firn_voxel value = (near + (far - near) * fy) * nearness;
            sums[x].re += value[0];
            sums[x].im += sign * value[1];
            sums[x].weight += value[2];
        }
    }
}

static firn_status flush(batch *job, firn_error *err)
{
#pragma omp parallel
    {
#pragma omp for schedule(dynamic)
        for (int i = 0; i < job->count; i++)
            make_slice(job, &job->slices[i], omp_get_thread_num());
#pragma omp for schedule(dynamic)
        for (int z = -job->grid.radius; z <= job->grid.radius; z++)
            for (int i = 0; i < job->count; i++)
                if (abs(z) <= job->slices[i].radius)
                    add_to_section(job, &job->slices[i], z);
    }
    job->count = 0;
    return firn_pipeline_check_stop(err);
}

static bool shows(const firn_tomo_project *project, int64_t row, int frame)
{
    double place[2];
    return firn_tomo_project_find(project, row, frame, project->settings->box_px, place);
}

static firn_status insert_series(batch *job, int s, const int32_t *half, double *image_count,
                                 firn_error *err)
{
    const firn_tomo_project *project = job->project;
    const int64_t *first = project->by_series + project->starts[s],
                  *end = project->by_series + project->starts[s + 1];
    int frame_count = project->tomograms->series[s].frame_count;
    bool wanted[FIRN_MOST_TILTS] = {0};
    for (const int64_t *row = first; row < end; row++)
        for (int f = 0; f < frame_count; f++)
            wanted[f] = wanted[f] || shows(project, *row, f);
    FIRN_TRY(firn_window_cutter_load(&job->cutter, s, wanted, err));
    for (const int64_t *row = first; row < end; row++) {
        for (int f = 0; f < frame_count; f++) {
            if (!shows(project, *row, f))
                continue;
            slice *own = &job->slices[job->count++];
            *own = (slice){*row, f, half[*row], .origin = own->origin};
            ++*image_count;
            if (job->count == job->capacity)
                FIRN_TRY(flush(job, err));
        }
        firn_progress_add(&job->progress, 1);
    }
    return flush(job, err);
}

static firn_status start(batch *job, firn_error *err)
{
    int reach = job->grid.reach;
    job->stride = reach + 1;
    job->capacity = (int)firn_most(FEWEST_SLICES, SLICES_PER_THREAD * omp_get_max_threads());
    FIRN_TRY(firn_window_cutter_start(job->project, !job->project->settings->no_circle,
                                      &job->cutter, err));
    FIRN_TRY(FIRN_TAKE(&job->cutter.pool, job->slices, job->capacity, err));
    for (slice *own = job->slices; own < job->slices + job->capacity; own++) {
        FIRN_TRY(FIRN_TAKE(&job->cutter.pool, own->origin, (2 * reach + 1) * job->stride, err));
        own->origin += reach * job->stride;
    }
    return FIRN_OK;
}

firn_status firn_tilt_sums_insert(const firn_tomo_project *project, const int32_t *half,
                                  firn_volume_grid grid, firn_voxel_sum *const sums[2],
                                  double *image_count, firn_error *err)
{
    batch job = {project, grid, .sums = sums};
    firn_status status = start(&job, err);
    firn_progress_start(&job.progress, "Back-projection", firn_tomo_project_own_count(project));
    for (int s = 0; s < project->tomograms->count && status == FIRN_OK; s++)
        if (firn_tomo_project_owns(project, s))
            status = insert_series(&job, s, half, image_count, err);
    firn_progress_finish(&job.progress);
    firn_window_cutter_release(&job.cutter);
    return status;
}
