#include "job/first_references.h"

#include <omp.h>

#include "base/alloc.h"
#include "engine/schedule.h"
#include "methods/class2d/average.h"
#include "methods/gradient/blobs.h"
#include "methods/helix/method.h"
#include "volume/image_math.h"
#include "volume/mask.h"

typedef struct {
    double re, im, weight;
} wide_sum;

/* What one thread transforms images with. */
typedef struct {
    firn_padded *transform;
    firn_complex *coefficients;
} image_tools;

struct firn_first_averages {
    const firn_refinement *job;
    double lowpass_shell;
    firn_volume_grid image_grid, grid;
    wide_sum *sums; /* [class][voxel] */
    int thread_count;
    image_tools *tools;
};

firn_status firn_first_averages_create(const firn_refinement *job, firn_first_averages **out,
                                       firn_error *err)
{
    const firn_model_shape *shape = &job->model->shape;
    FIRN_TRY(FIRN_ALLOCATE(*out, 1, err));
    firn_first_averages *a = *out;
    a->job = job;
    a->lowpass_shell = firn_schedule_first_shell(job->settings, shape);
    int size = 2 * (int)fmin(ceil(a->lowpass_shell + 1), shape->box_px / 2);
    a->image_grid = firn_volume_grid_for(shape->box_px, 1, size);
    a->image_grid.planar = true;
    a->grid = firn_volume_grid_for(shape->box_px, job->settings->engine.padding, size);
    a->grid.planar = shape->planar;
    FIRN_TRY(FIRN_ALLOCATE(a->sums, shape->class_count * firn_host_voxels(a->grid), err));
    FIRN_TRY(FIRN_ALLOCATE(a->tools, omp_get_max_threads(), err));
    a->thread_count = omp_get_max_threads();
    for (image_tools *tools = a->tools; tools < a->tools + a->thread_count; tools++) {
        FIRN_TRY(firn_padded_create(a->image_grid, &tools->transform, err));
        FIRN_TRY(FIRN_ALLOCATE(tools->coefficients, firn_host_voxels(a->image_grid), err));
    }
    return FIRN_OK;
}

void firn_first_averages_free(firn_first_averages *averages)
{
    if (!averages)
        return;
    for (int i = 0; i < averages->thread_count; i++) {
        firn_padded_free(averages->tools[i].transform);
        free(averages->tools[i].coefficients);
    }
    free(averages->tools);
    free(averages->sums);
    free(averages);
}

/* ---- Averaging ---- */

/* A segment keeps the direction of its filament. */
static firn_matrix draw_orientation(const firn_refinement *job, int64_t id)
{
    const firn_model *model = job->model;
    firn_draw_key key = {model->seed, FIRN_DRAW_FIRST_ANGLES, 0, id};
    firn_euler angles = {360 * firn_random_uniform(key, 0), 180 * firn_random_uniform(key, 1),
                         360 * firn_random_uniform(key, 2)};
    if (firn_tube_radius_angstrom(job) > 0) {
        angles.tilt_deg = model->assignments[id].tilt_deg;
        angles.psi_deg = firn_filament_psi_deg(job, id);
    }
    if (model->shape.planar)
        angles.rot_deg = angles.tilt_deg = 0;
    return firn_euler_to_matrix(angles);
}

static void spread(firn_volume_grid grid, firn_vector at, wide_sum term, wide_sum *sums)
{
    if (at.x < 0) {
        at = (firn_vector){-at.x, -at.y, -at.z};
        term.im = -term.im;
    }
    int x = (int)floor(at.x), y = (int)floor(at.y), z = (int)floor(at.z);
    for (int corner = 0; corner < (grid.planar ? 4 : 8); corner++) {
        int cx = x + corner % 2, cy = y + corner / 2 % 2, cz = z + corner / 4;
        double share = (1 - fabs(at.x - cx)) * (1 - fabs(at.y - cy)) * (1 - fabs(at.z - cz));
        wide_sum *sum = &sums[firn_host_index(grid, cx, cy, cz)];
        *sum = (wide_sum){sum->re + share * term.re, sum->im + share * term.im,
                          sum->weight + share * term.weight};
    }
}

static void insert(const firn_first_averages *a, int64_t id, const firn_complex *coefficients,
                   wide_sum *sums)
{
    const firn_dataset *data = &a->job->data;
    const firn_particles *particles = data->particles;
    bool premultiplied =
        particles->has_ctf && particles->optics[particles->optics_group[id]].premultiplied;
    float per_angstrom = (float)(1 / (data->box_px * data->pixel_angstrom));
    firn_matrix orientation = draw_orientation(a->job, id);
    firn_matrix to_map = firn_matrix_transpose(&orientation);
    for (int number = 0; number < firn_host_row_count(a->image_grid); number++) {
        firn_host_row row = firn_host_row_at(a->image_grid, number);
        for (int x = row.y < 0; x < row.length; x++) {
            float ctf = firn_ctf_value(&particles->ctf[id], data->ctf_mode, (float)x * per_angstrom,
                                       (float)row.y * per_angstrom, 0);
            firn_transfer transfer = firn_pixel_transfer(ctf, 1, premultiplied, false);
            firn_complex value = coefficients[row.first + x];
            firn_vector at = {x * a->grid.padding, row.y * a->grid.padding, 0};
            spread(a->grid, firn_matrix_apply(&to_map, at),
                   (wide_sum){transfer.data * value.re, transfer.data * value.im, transfer.weight},
                   sums);
        }
    }
}

firn_status firn_first_averages_add(firn_first_averages *averages, int thread, int64_t id,
                                    int64_t turn, const float *image, firn_error *err)
{
    const image_tools *tools = &averages->tools[thread];
    int64_t class_index = turn % averages->job->model->shape.class_count;
    FIRN_TRY(firn_padded_analyse(tools->transform, image, false, averages->image_grid,
                                 tools->coefficients, err));
#pragma omp critical(firn_first_averages)
    insert(averages, id, tools->coefficients,
           averages->sums + class_index * firn_host_voxels(averages->grid));
    return FIRN_OK;
}

/* ---- From sums to references ---- */

typedef struct {
    firn_padded *padded;
    firn_fourier *plain;
    firn_sum *sums;
    firn_complex *coefficients;
    float *sphere;
} map_tools;

static firn_status open_tools(const firn_first_averages *a, map_tools *tools, firn_error *err)
{
    const firn_model_shape *shape = &a->job->model->shape;
    FIRN_TRY(firn_padded_create(a->grid, &tools->padded, err));
    FIRN_TRY(firn_fourier_create(shape->box_px, firn_shape_dimensions(shape), &tools->plain, err));
    FIRN_TRY(FIRN_ALLOCATE(tools->sums, firn_host_voxels(a->grid), err));
    FIRN_TRY(FIRN_ALLOCATE(tools->coefficients, firn_host_voxels(a->grid), err));
    FIRN_TRY(FIRN_ALLOCATE(tools->sphere, firn_shape_voxels(shape), err));
    firn_sphere_mask(shape, a->job->settings->engine.mask_edge_px, tools->sphere);
    return FIRN_OK;
}

static firn_status make_reference(const firn_first_averages *a, const map_tools *tools, int c,
                                  firn_error *err)
{
    const firn_model *model = a->job->model;
    const firn_model_shape *shape = &model->shape;
    float *map = a->job->inputs.references[c];
    const wide_sum *wide = a->sums + c * firn_host_voxels(a->grid);
    for (int64_t i = 0; i < firn_host_voxels(a->grid); i++)
        tools->sums[i] = (firn_sum){(float)wide[i].re, (float)wide[i].im, (float)wide[i].weight, 0};
    firn_sums_add_mates(a->grid, tools->sums);
    FIRN_TRY(firn_sums_divide(a->grid, tools->sums, tools->coefficients, err));
    FIRN_TRY(firn_padded_synthesise(tools->padded, a->grid, tools->coefficients, map, err));
    firn_padded_correct(tools->padded, true, map);
    firn_host_lowpass(tools->plain, a->lowpass_shell, map);
    if (a->job->settings->no_blobs)
        return FIRN_OK;

    firn_blob_field field = {shape->box_px, firn_shape_dimensions(shape),
                             shape->diameter_angstrom / shape->pixel_angstrom,
                             firn_tube_radius_angstrom(a->job) > 0};
    FIRN_TRY(firn_blobs_substitute(&field, (firn_draw_key){model->seed, FIRN_DRAW_BLOBS, 0, c}, map,
                                   err));
    firn_host_lowpass(tools->plain, a->lowpass_shell, map);
    firn_mask_multiply(tools->sphere, firn_shape_voxels(shape), map, map);
    return FIRN_OK;
}

firn_status firn_first_references_make(firn_first_averages *averages, firn_error *err)
{
    firn_team *team = averages->job->team;
    int class_count = averages->job->model->shape.class_count;
    team->sum(team, &averages->sums->re,
              (size_t)(3 * firn_host_voxels(averages->grid) * class_count));
    if (!firn_team_leads(team))
        return FIRN_OK;
    map_tools tools = {0};
    firn_status status = open_tools(averages, &tools, err);
    for (int c = 0; status == FIRN_OK && c < class_count; c++)
        status = make_reference(averages, &tools, c, err);
    firn_padded_free(tools.padded);
    firn_fourier_free(tools.plain);
    free(tools.sums);
    free(tools.coefficients);
    free(tools.sphere);
    return status;
}
