#include "job/first_references.h"

#include <omp.h>
#include <string.h>

#include "base/alloc.h"
#include "engine/schedule.h"
#include "io/particles/tilt_stacks.h"
#include "methods/gradient/blobs.h"
#include "methods/helix/state.h"
#include "volume/filter.h"
#include "volume/image_math.h"
#include "volume/mask.h"
#include "volume/reconstruction/sums.h"
#include "volume/rotate.h"

typedef struct {
    double re, im, weight;
} wide_sum;

/* What one thread transforms images with. */
typedef struct {
    firn_padded *transform;
    firn_complex *coefficients;
} image_tools;

struct firn_first_averages {
    const firn_model_source *source;
    double lowpass_shell;
    firn_volume_grid image_grid, grid;
    wide_sum *sums; /* [class][voxel] */
    int thread_count;
    image_tools *tools;
};

firn_status firn_first_averages_create(const firn_model_source *source, firn_first_averages **out,
                                       firn_error *err)
{
    const firn_model_shape *shape = &source->model->shape;
    FIRN_TRY(FIRN_ALLOCATE(*out, 1, err));
    firn_first_averages *a = *out;
    a->source = source;
    a->lowpass_shell = firn_schedule_first_shell(source->options, shape);
    int size = 2 * (int)fmin(ceil(a->lowpass_shell + 1), shape->box_px / 2);
    a->image_grid = firn_volume_grid_in(2, shape->box_px, 1, size);
    a->grid = firn_shape_grid(shape, source->options->padding, size);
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
static firn_matrix draw_orientation(const firn_model_source *source, int64_t id)
{
    const firn_model *model = source->model;
    firn_draw_key key = {model->seed, FIRN_DRAW_FIRST_ANGLES, 0, id};
    firn_euler angles = {360 * firn_random_uniform(key, 0), 180 * firn_random_uniform(key, 1),
                         360 * firn_random_uniform(key, 2)};
    if (source->options->tube_radius_angstrom > 0) {
        angles.tilt_deg = model->assignments[id].tilt_deg;
        angles.psi_deg = firn_filament_psi_deg(source->data->particles, source->model, id);
    }
    if (firn_shape_is_2d(&model->shape))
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

static void insert(const firn_first_averages *a, int64_t id, int k,
                   const firn_complex *coefficients, wide_sum *sums)
{
    const firn_dataset *data = a->source->data;
    const firn_particles *particles = data->particles;
    bool premultiplied =
        particles->has_ctf && particles->optics[particles->optics_group[id]].premultiplied;
    float per_angstrom = (float)(1 / (data->box_px * data->pixel_angstrom));
    firn_matrix orientation = draw_orientation(a->source, id);
    firn_observation seen = firn_observation_of(particles, id, k);
    orientation = firn_matrix_product(&seen.projection, &orientation);
    firn_matrix to_map = firn_matrix_transpose(&orientation);
    for (int number = 0; number < firn_host_row_count(a->image_grid); number++) {
        firn_host_row row = firn_host_row_at(a->image_grid, number);
        for (int x = row.y < 0; x < row.length; x++) {
            float ctf = firn_observation_transfer(&seen, data->ctf_mode, (float)x * per_angstrom,
                                                  (float)row.y * per_angstrom);
            firn_transfer transfer = firn_pixel_transfer(ctf, 1, premultiplied, false);
            firn_complex value = coefficients[row.first + x];
            firn_vector at = {x * a->grid.padding, row.y * a->grid.padding, 0};
            spread(a->grid, firn_matrix_apply(&to_map, at),
                   (wide_sum){transfer.data * value.re, transfer.data * value.im, transfer.weight},
                   sums);
        }
    }
}

firn_status firn_first_averages_add(firn_first_averages *averages, int thread, int64_t id, int k,
                                    int64_t turn, const float *image, firn_error *err)
{
    const image_tools *tools = &averages->tools[thread];
    int64_t class_index = turn % averages->source->model->shape.class_count;
    FIRN_TRY(firn_padded_analyse(tools->transform, image, false, averages->image_grid,
                                 tools->coefficients, err));
#pragma omp critical(firn_first_averages)
    insert(averages, id, k, tools->coefficients,
           averages->sums + class_index * firn_host_voxels(averages->grid));
    return FIRN_OK;
}

/* ---- From sums to references ---- */

typedef struct {
    firn_padded *padded;
    firn_sum *sums;
} map_tools;

/* Gradient steps are symmetric, and so would never remove what is not. */
static firn_status symmetrise(const firn_model_source *source, float *map, firn_error *err)
{
    const firn_model_shape *shape = &source->model->shape;
    const firn_symmetry *group = source->symmetry;
    if (firn_shape_is_2d(shape) || group->full_order == 1)
        return FIRN_OK;
    float *mean = NULL;
    FIRN_TRY(FIRN_ALLOCATE(mean, firn_shape_voxels(shape), err));
#pragma omp parallel for schedule(static)
    for (int z = 0; z < shape->box_px; z++)
        firn_map_symmetrise_section(map, shape->box_px, group->operators, group->full_order,
                                    (firn_vector){0}, z, mean);
    memcpy(map, mean, firn_shape_voxels(shape) * sizeof *map);
    free(mean);
    return FIRN_OK;
}

static firn_status make_reference(const firn_first_averages *a, const map_tools *tools, int c,
                                  firn_error *err)
{
    const firn_model *model = a->source->model;
    const firn_model_shape *shape = &model->shape;
    float *map = a->source->references[c];
    const wide_sum *wide = a->sums + c * firn_host_voxels(a->grid);
    for (int64_t i = 0; i < firn_host_voxels(a->grid); i++)
        tools->sums[i] = (firn_sum){(float)wide[i].re, (float)wide[i].im, (float)wide[i].weight, 0};
    firn_sums_add_mates(a->grid, tools->sums);
    FIRN_TRY(firn_sums_reconstruct(tools->padded, a->grid, tools->sums, NULL, 0, map, NULL, err));
    FIRN_TRY(firn_map_lowpass(shape->box_px, shape->dimensions, a->lowpass_shell, map, err));
    if (a->source->no_blobs)
        return symmetrise(a->source, map, err);

    firn_blob_field field = {shape->box_px, shape->dimensions,
                             shape->diameter_angstrom / shape->pixel_angstrom,
                             a->source->options->tube_radius_angstrom > 0};
    FIRN_TRY(firn_blobs_substitute(&field, (firn_draw_key){model->seed, FIRN_DRAW_BLOBS, 0, c}, map,
                                   err));
    FIRN_TRY(symmetrise(a->source, map, err));
    firn_map_filter filter = {.lowpass_shell = a->lowpass_shell,
                              .flatten = true,
                              .radius_px = (float)(field.diameter_px / 2),
                              .edge_px = (float)a->source->options->mask_edge_px};
    return firn_map_filter_apply(shape->box_px, field.dimensions, &filter, map, err);
}

/* Of every stride-th class from the first on. */
static firn_status make_references(const firn_first_averages *averages, int first, int stride,
                                   firn_error *err)
{
    int class_count = averages->source->model->shape.class_count;
    if (first >= class_count)
        return FIRN_OK;
    map_tools tools = {0};
    firn_status status = firn_padded_create(averages->grid, &tools.padded, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(tools.sums, firn_host_voxels(averages->grid), err);
    for (int c = first; status == FIRN_OK && c < class_count; c += stride)
        status = make_reference(averages, &tools, c, err);
    firn_padded_free(tools.padded);
    free(tools.sums);
    return status;
}

firn_status firn_first_references_make(firn_first_averages *averages, firn_error *err)
{
    firn_team *team = averages->source->team;
    int class_count = averages->source->model->shape.class_count;
    team->sum(team, &averages->sums->re,
              (size_t)(3 * firn_host_voxels(averages->grid) * class_count));
    if (!firn_team_leads(team))
        return FIRN_OK;
    if (!averages->grid.planar) /* outside a region, where a map's loops find the pool of threads */
        return make_references(averages, 0, 1, err);
    firn_status status = FIRN_OK;
#pragma omp parallel
    {
        firn_error own;
        firn_status made =
            make_references(averages, omp_get_thread_num(), omp_get_num_threads(), &own);
#pragma omp critical(firn_first_averages)
        if (made != FIRN_OK && status == FIRN_OK) {
            status = made;
            *err = own;
        }
    }
    return status;
}
