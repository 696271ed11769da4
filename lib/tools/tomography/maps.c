#include "tools/tomography/maps.h"

#include <string.h>

#include "base/pipeline.h"
#include "io/mrc.h"
#include "tools/common/names.h"
#include "tools/tomography/window.h"
#include "volume/cube.h"
#include "volume/reconstruction/sums.h"

/* Of the radial mean: the least that a voxel is divided by, and the least taper that is undone. */
#define WEIGHT_FLOOR 0.001
#define TAPER_FLOOR 0.01

typedef struct {
    const firn_tomo_project *project;
    const char *tag;
    int box_px;
    firn_volume_grid grid;
    firn_padded *padded;
    firn_fourier *fourier;
    firn_sum *sums;
    double *mean_weights; /* by whole radius */
    float *map;
    firn_pool pool;
} finishing;

static firn_status write_map(finishing *job, const char *prefix, const char *suffix, int box_px,
                             firn_error *err)
{
    const firn_tomo_project *project = job->project;
    char *path = NULL;
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(firn_pool_format(&job->pool, &path, err, "%s%s%s%s.mrc", project->folder, prefix,
                              job->tag, suffix));
    double pixel_angstrom =
        project->optics->optics[project->optics_rows[0]].geometry.pixel_angstrom;
    return firn_mrc_write_map_at(path, job->map, box_px, pixel_angstrom, (firn_map_origin){0}, err);
}

/* Images reach a voxel beyond the sums' radius, so their mates are found on a wider grid, into
 * which the sums continue as the slices do. */
static firn_status symmetrise(finishing *job, const firn_symmetry *symmetry, firn_volume_grid grid,
                              const firn_voxel_sum *sums, firn_error *err)
{
    double share = 1.0 / symmetry->full_order;
    int box = grid.box_px;
    job->grid = firn_volume_grid_for(box + 2, 1, box + 2);
    FIRN_TRY(FIRN_TAKE(&job->pool, job->sums, firn_host_voxels(job->grid), err));
#pragma omp parallel for
    for (int number = 0; number < firn_host_row_count(job->grid); number++) {
        firn_host_row row = firn_host_row_at(job->grid, number);
        int y = firn_window_frequency((row.y + box) % box, box),
            z = firn_window_frequency((row.z + box) % box, box);
        for (int x = 0; x <= job->grid.reach; x++) {
            firn_voxel_sum sum = sums[firn_host_index(grid, 2 * x > box ? box - x : x, y, z)];
            job->sums[row.first + x] = (firn_sum){(float)(share * sum.re), (float)(share * sum.im),
                                                  (float)(share * sum.weight), 0};
        }
    }
    FIRN_TRY(firn_padded_create(job->grid, &job->padded, err));
    FIRN_TRY(firn_sums_symmetrise(job->padded, job->grid, symmetry->operators + 1,
                                  symmetry->full_order - 1, job->sums, err));
    firn_padded_free(job->padded);
    job->padded = NULL;
    return FIRN_OK;
}

static const firn_sum *row_of(const finishing *job, int y, int z)
{
    return job->sums + firn_host_index(job->grid, 0, y, z);
}

static void spread_weights(const finishing *job)
{
    int box = job->box_px;
#pragma omp parallel for
    for (int z = 0; z < box; z++)
        for (int y = 0; y < box; y++)
            for (int x = 0; x < box; x++) {
                int sign = x < box / 2 ? -1 : 1;
                const firn_sum *row = row_of(job, sign * (y - box / 2), sign * (z - box / 2));
                job->map[((int64_t)z * box + y) * box + x] = row[abs(x - box / 2)].weight;
            }
}

/* The factor on all maps is that of transforms that keep the norm, as RELION's are. */
static void fill_with_sums(const void *context, int y, int z, int count, firn_complex *row)
{
    const finishing *job = context;
    const firn_sum *sums = row_of(job, y, z);
    for (int x = 0; x < count; x++)
        row[x] =
            firn_complex_scaled((firn_complex){sums[x].re, sums[x].im}, sqrtf((float)job->box_px));
}

static firn_status make_data_map(finishing *job, firn_error *err)
{
    int box = job->box_px, radii = firn_squared_radius_count(box, 3);
    float *gains = NULL;
    FIRN_TRY(FIRN_TAKE(&job->pool, gains, radii, err));
    for (int r2 = 0; r2 < radii; r2++) {
        double angle = FIRN_PI * sqrt(r2) / box;
        gains[r2] = (float)(r2 == 0 ? 1 : 1 / fmax(pow(sin(angle) / angle, 2), TAPER_FLOOR));
    }
    firn_fourier_clear(job->fourier, firn_ball_whole(box, 3));
    firn_fourier_visit(job->fourier, fill_with_sums, job);
    firn_fourier_inverse(job->fourier, job->map);
#pragma omp parallel for
    for (int z = -(box / 2); z < box - box / 2; z++) {
        float *value = job->map + (int64_t)(z + box / 2) * box * box;
        for (int y = -(box / 2); y < box - box / 2; y++)
            for (int x = -(box / 2); x < box - box / 2; x++)
                *value++ *= gains[x * x + y * y + z * z];
    }
    return FIRN_OK;
}

/* Each voxel of the transform counts for the two whole radii beside it. */
static firn_status average_weights(finishing *job, firn_error *err)
{
    double *shares = NULL;
    FIRN_TRY(FIRN_TAKE(&job->pool, job->mean_weights, job->grid.reach + 2, err));
    FIRN_TRY(FIRN_TAKE(&job->pool, shares, job->grid.reach + 2, err));
    for (int number = 0; number < firn_host_row_count(job->grid); number++) {
        firn_host_row row = firn_host_row_at(job->grid, number);
        firn_ball held = firn_ball_whole(job->box_px, 3);
        if (firn_least(row.y, row.z) < held.lowest || firn_most(row.y, row.z) > held.highest)
            continue;
        for (int x = 0; x < row.length && x <= held.highest; x++) {
            double r = sqrt(x * x + row.y * row.y + row.z * row.z), fraction = r - floor(r);
            for (int side = 0; side < 2; side++) {
                double share = side ? fraction : 1 - fraction;
                job->mean_weights[(int)r + side] += share * job->sums[row.first + x].weight;
                shares[(int)r + side] += share;
            }
        }
    }
    for (int j = 0; j <= job->grid.reach + 1; j++)
        job->mean_weights[j] /= shares[j] > 0 ? shares[j] : 1;
    return FIRN_OK;
}

static void divide_by_weights(const void *context, int y, int z, int count, firn_complex *row)
{
    const finishing *job = context;
    const firn_sum *sums = row_of(job, y, z);
    double snr = job->project->settings->snr;
    for (int x = 0; x < count; x++) {
        double r = sqrt(x * x + y * y + z * z), weight = 0;
        if (snr > 0) {
            weight = sums[x].weight + 1 / snr;
        } else if (2 * r < job->box_px) {
            const double *mean = &job->mean_weights[(int)r];
            weight = fmax(sums[x].weight,
                          WEIGHT_FLOOR * (mean[0] + (r - floor(r)) * (mean[1] - mean[0])));
        }
        row[x] = firn_complex_scaled(row[x], weight > 1e-30 ? (float)(1 / weight) : 0);
    }
}

static void crop(float *map, int box_px, int crop_px)
{
    int64_t margin = box_px / 2 - crop_px / 2;
    for (int64_t z = 0; z < crop_px; z++)
        for (int64_t y = 0; y < crop_px; y++)
            memmove(map + (z * crop_px + y) * crop_px,
                    map + ((z + margin) * box_px + y + margin) * box_px + margin,
                    (size_t)crop_px * sizeof *map);
}

static float ball_at(int64_t voxel, int box_px, float edge_px)
{
    int64_t x = voxel % box_px - box_px / 2, y = voxel / box_px % box_px - box_px / 2;
    int64_t z = voxel / box_px / box_px - box_px / 2;
    return firn_soft_step(sqrtf((float)(x * x + y * y + z * z)), (float)box_px / 2 - edge_px,
                          edge_px);
}

static void fade_to_ball(float *map, int box_px, float edge_px)
{
    double sum = 0, total = 0;
    for (int64_t i = 0; i < firn_cube(box_px); i++) {
        double share = ball_at(i, box_px, edge_px);
        sum += share * map[i];
        total += share;
    }
#pragma omp parallel for
    for (int64_t i = 0; i < firn_cube(box_px); i++)
        map[i] = (map[i] - (float)(sum / total)) * ball_at(i, box_px, edge_px);
}

static firn_status finish(finishing *job, const firn_symmetry *symmetry, firn_volume_grid grid,
                          const firn_voxel_sum *sums, firn_error *err)
{
    const firn_tomo_settings *settings = job->project->settings;
    int box = settings->box_px, crop_px = firn_tomo_crop_px(settings);
    FIRN_TRY(symmetrise(job, symmetry, grid, sums, err));
    FIRN_TRY(FIRN_TAKE(&job->pool, job->map, firn_cube(box), err));
    FIRN_TRY(firn_fourier_create(box, 3, &job->fourier, err));
    spread_weights(job);
    FIRN_TRY(write_map(job, "weight_", "", box, err));
    FIRN_TRY(make_data_map(job, err));
    FIRN_TRY(write_map(job, "data_", "", box, err));

    FIRN_TRY(average_weights(job, err));
    firn_fourier_forward(job->fourier, job->map);
    firn_fourier_visit(job->fourier, divide_by_weights, job);
    firn_fourier_inverse(job->fourier, job->map);
    if (crop_px < box) {
        FIRN_TRY(write_map(job, "", "_full", box, err));
        crop(job->map, box, crop_px);
    }
    fade_to_ball(job->map, crop_px, (float)settings->taper_px);
    return write_map(job, "", "", crop_px, err);
}

firn_status firn_tilt_maps_write(const firn_tomo_project *project, const firn_symmetry *symmetry,
                                 firn_volume_grid grid, const firn_voxel_sum *sums, const char *tag,
                                 firn_error *err)
{
    finishing job = {project, tag, .box_px = grid.box_px};
    firn_status status = finish(&job, symmetry, grid, sums, err);
    firn_padded_free(job.padded);
    firn_fourier_free(job.fourier);
    firn_pool_release(&job.pool);
    return status;
}
