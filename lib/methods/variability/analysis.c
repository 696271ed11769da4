#include "methods/variability/analysis.h"

#include <string.h>

#include "methods/linear.h"

FIRN_WIDE_CLONES
static void mix_run(float *maps, int64_t voxel_count, int count, firn_mixing mixing, int length)
{
    float old[FIRN_MOST_COMPONENTS][256];
    for (int j = 0; j < count; j++)
        memcpy(old[j], maps + j * voxel_count, (size_t)length * sizeof(float));
    for (int j = 0; j < count; j++) {
        float *map = memset(maps + j * voxel_count, 0, (size_t)length * sizeof(float));
        for (int l = 0; l < count; l++) {
            float factor = (float)mixing[j][l];
#pragma omp simd
            for (int i = 0; i < length; i++)
                map[i] += factor * old[l][i];
        }
    }
}

void firn_analysis_mix(const firn_analysis *a, int half, firn_mixing mixing)
{
    int64_t voxels = a->set->voxel_count;
#pragma omp parallel for
    for (int64_t first = 0; first < voxels; first += 256)
        mix_run(firn_component_map(a, half, 0) + first, voxels, a->count, mixing,
                (int)firn_least(256, voxels - first));
}

typedef struct {
    const firn_analysis *analysis;
    int half, map_half;
} pairing;

static firn_status analyse_term(void *context, int index, firn_padded *padded, firn_error *err)
{
    const pairing *p = context;
    const firn_analysis *a = p->analysis;
    const float *map = index < a->count ? firn_component_map(a, p->map_half, index)
                                        : a->offsets + p->half * a->set->voxel_count;
    return firn_padded_analyse(padded, map, true, a->spectra.grid,
                               firn_spectrum_in(&a->spectra, index), err);
}

firn_status firn_analysis_multiply(firn_analysis *a, int half, int map_half, int last_shell,
                                   firn_posed_terms *terms, firn_error *err)
{
    firn_aligned *set = a->set;
    int count = a->count + 1;
    firn_status status = firn_volumes_reserve(
        &a->spectra, firn_aligned_grid(set, FIRN_COMPONENT_PADDING, last_shell), count,
        sizeof(firn_complex), err);
    if (status == FIRN_OK)
        status = firn_aligned_each_map(set, FIRN_COMPONENT_PADDING, count, analyse_term,
                                       &(pairing){a, half, map_half}, err);
    FIRN_TRY(firn_aligned_agree(set, status, err));
    *terms =
        firn_aligned_terms(set, last_shell, &a->request->mean->spectrum, &a->spectra, 0, count);
    return firn_aligned_multiply(set, a->halves[half].subset, terms, a->products, err);
}

void firn_analysis_view(const firn_analysis *a, int half, int64_t index, firn_particle_view *view)
{
    int count = a->count;
    double scale = view->scale = a->request->mean->scales[a->halves[half].places[index]];
    firn_project_out_pose(a->products + index * firn_triangle_index(firn_analysis_term_count(a), 0),
                          count + 1, &view->projected);
    const float *of_offset = view->projected.products + firn_triangle_index(1 + count, 0);
    for (int j = 0; j < count; j++) {
        const float *row = view->projected.products + firn_triangle_index(1 + j, 0);
        view->pulls[j] = scale * (row[0] - scale * of_offset[1 + j]);
        for (int l = 0; l <= j; l++)
            view->stiffness[j * count + l] = view->stiffness[l * count + j] =
                scale * scale * row[1 + l];
    }
}

void firn_view_solve(firn_particle_view *view, int count, double *coordinates)
{
    for (int j = 0; j < count; j++)
        view->stiffness[j * count + j] += 1;
    firn_solve_normal(count, view->stiffness, view->pulls, coordinates);
}
