#include "cpu/class_lanes.h"

#include "fourier/ball.h"

/* The copy pushes the references of pass 2 out of the cache. It repays that only with this many
 * classes, and with three quarters of the lanes in use. */
enum { LEAST_CLASSES = 7 };

static firn_volume_grid grid_around(firn_tile_place pixels)
{
    float farthest = 0;
    for (int i = 0; i < pixels.length; i++)
        farthest = fmaxf(farthest, hypotf(pixels.qx[i], pixels.qy[i]));
    firn_volume_grid grid = pixels.grid;
    grid.radius = (int)firn_least(grid.radius, (int)ceilf(farthest));
    grid.reach = grid.radius + 1;
    return grid;
}

/* No pixel reads more than two voxels beyond the radius. */
static void copy_section(const firn_search_setup *setup, const firn_class_lanes *lanes, int block,
                         int z)
{
    firn_volume_grid grid = lanes->grid;
    const firn_complex *references[FIRN_OCTET];
    for (int lane = 0; lane < FIRN_OCTET; lane++)
        references[lane] = firn_setup_reference(setup, lanes->classes[block * FIRN_OCTET + lane]);
    for (int y = -grid.reach; y <= grid.reach; y++) {
        int64_t length = firn_least(firn_row_length((grid.radius + 2) * (grid.radius + 2), y, z),
                                    grid.reach + 1);
        size_t from = firn_volume_index(setup->grid, 0, y, z);
        firn_class_voxel *to =
            firn_class_lanes_block(lanes, block) + firn_volume_index(grid, 0, y, z);
        for (int x = 0; x < length; x++) {
            for (int lane = 0; lane < FIRN_OCTET; lane++) {
                to[x].re[lane] = references[lane][from + x].re;
                to[x].im[lane] = references[lane][from + x].im;
            }
        }
    }
}

firn_status firn_class_lanes_plan(const firn_search_setup *setup, firn_tile_place pixels,
                                  firn_buffer *memory, firn_class_lanes *lanes, firn_error *err)
{
    const firn_search *search = setup->search;
    *lanes = (firn_class_lanes){.grid = grid_around(pixels)};
    FIRN_TRY(FIRN_TAKE(setup->pool, lanes->classes, search->imaging.class_count + FIRN_OCTET, err));
    int count = 0;
    for (int c = 0; c < search->imaging.class_count; c++)
        if (search->class_active[c])
            lanes->classes[count++] = c;
    int block_count = (count + FIRN_OCTET - 1) / FIRN_OCTET;
    int64_t bytes =
        block_count * (int64_t)(firn_volume_voxels(lanes->grid) * sizeof(firn_class_voxel));
    bool copy_pays = count >= LEAST_CLASSES && 4 * count >= 3 * block_count * FIRN_OCTET &&
                     bytes <= setup->limits.slice_bytes;
    if (search->shift_prior_by_class || !(search->own_orientations || copy_pays))
        return FIRN_OK;
    lanes->class_count = count;
    lanes->block_count = block_count;
    for (int i = count; i < block_count * FIRN_OCTET; i++)
        lanes->classes[i] = lanes->classes[count - 1];
    if (search->own_orientations)
        return FIRN_OK;

    FIRN_TRY(firn_buffer_reserve(memory, setup->limits.slice_bytes, 1, err));
    lanes->voxels = memory->memory;
    int depth = firn_volume_depth(lanes->grid);
#pragma omp parallel for collapse(2) schedule(dynamic) num_threads(setup->thread_count)
    for (int block = 0; block < block_count; block++)
        for (int z = -depth; z <= depth; z++)
            copy_section(setup, lanes, block, z);
    return FIRN_OK;
}
