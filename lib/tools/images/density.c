#include "tools/images/density.h"

#include <string.h>

#include "base/alloc.h"
#include "base/pipeline.h"
#include "base/progress.h"
#include "io/pixels.h"
#include "volume/rotate.h"

firn_status firn_density_shape(firn_density *density, firn_extent extent, firn_error *err)
{
    size_t count = firn_extent_count(extent);
    if (count > density->capacity) {
        free(density->values);
        density->capacity = 0;
        FIRN_TRY(FIRN_ALLOCATE(density->values, (int64_t)count, err));
        density->capacity = count;
    }
    density->extent = extent;
    return FIRN_OK;
}

firn_status firn_density_copy(const firn_density *density, firn_density *copy, firn_error *err)
{
    FIRN_TRY(firn_density_shape(copy, density->extent, err));
    memcpy(copy->values, density->values,
           firn_extent_count(density->extent) * sizeof *copy->values);
    copy->pixel_angstrom = density->pixel_angstrom;
    return FIRN_OK;
}

void firn_density_release(firn_density *density)
{
    free(density->values);
    *density = (firn_density){0};
}

void firn_density_swap(firn_density *density, firn_density *spare)
{
    firn_density old = *density;
    *density = *spare;
    density->pixel_angstrom = old.pixel_angstrom;
    *spare = old;
}

firn_status firn_density_window(firn_density *density, firn_extent extent, float fill,
                                firn_density *spare, firn_error *err)
{
    if (firn_extent_equal(density->extent, extent))
        return FIRN_OK;
    FIRN_TRY(firn_density_shape(spare, extent, err));
    firn_frame_window(density->values, density->extent, extent, fill, spare->values);
    firn_density_swap(density, spare);
    return FIRN_OK;
}

firn_status firn_density_need_pixel(const firn_density *density, const char *purpose,
                                    firn_error *err)
{
    if (density->pixel_angstrom > 0)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "%s needs the pixel size, which the header lacks; give --angpix", purpose);
}

firn_status firn_density_square(firn_density *density, bool even, firn_density *spare,
                                firn_fourier **transform, firn_error *err)
{
    firn_extent old = density->extent;
    if (old.nz > 1 && (old.nx != old.ny || old.nx != old.nz))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "its size is %d x %d x %d, but work in Fourier space needs a cube; make "
                         "one with --new_box first, or add ':mrcs' to the name of a stack",
                         old.nx, old.ny, old.nz);
    int box = old.nx > old.ny ? old.nx : old.ny;
    box += even ? box % 2 : 0;
    firn_extent square = {box, box, old.nz > 1 ? box : 1};
    if (!firn_extent_equal(old, square)) {
        double mean = firn_pixels_measure(density->values, NULL, firn_extent_count(old)).mean;
        FIRN_TRY(firn_density_window(density, square, (float)mean, spare, err));
    }
    return firn_fourier_fit(box, old.nz > 1 ? 3 : 2, transform, err);
}

firn_status firn_map_symmetrise(const char *label, const float *map, int box_px,
                                const firn_matrix *matrices, int count, firn_vector offset_px,
                                float *out, firn_error *err)
{
    firn_progress progress;
    firn_progress_start(&progress, label, box_px);
#pragma omp parallel for schedule(dynamic)
    for (int z = 0; z < box_px; z++) {
        firn_error ignored;
        if (firn_pipeline_check_stop(&ignored) == FIRN_OK)
            firn_map_symmetrise_section(map, box_px, matrices, count, offset_px, z, out);
        firn_progress_add(&progress, 1);
    }
    firn_progress_finish(&progress);
    return firn_pipeline_check_stop(err);
}
