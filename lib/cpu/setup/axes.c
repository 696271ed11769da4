#include "cpu/setup/axes.h"

firn_status firn_turns_plan(const firn_search_setup *setup, firn_turns *turns, firn_error *err)
{
    const firn_orientation_grid *grid = &setup->search->grid;
    int split = 1 << grid->oversampling;
    turns->search = setup->search;
    FIRN_TRY(FIRN_TAKE(setup->pool, turns->turns, (int64_t)grid->psi_count * (split + 1), err));
    for (int psi = 0, at = 0; psi < grid->psi_count; psi++) {
        for (int child = FIRN_PARENT; child < split; child++, at++) {
            double steps = child == FIRN_PARENT ? psi : psi + (child + 0.5) / split - 0.5;
            turns->turns[at][0] = cos(2 * FIRN_PI * steps / grid->psi_count);
            turns->turns[at][1] = sin(2 * FIRN_PI * steps / grid->psi_count);
        }
    }
    return FIRN_OK;
}

void firn_frame_cache_reset(const firn_turns *turns, firn_frame_cache *frames)
{
    frames->turns = turns;
    for (int i = 0; i < FIRN_REMEMBERED_DIRECTIONS; i++)
        frames->entries[i].key = -1;
}

firn_slice_axes firn_frame_cache_axes(firn_frame_cache *frames, int direction, int psi, int child)
{
    const firn_search *search = frames->turns->search;
    if (search->own_orientations) {
        const float(*rows)[3] = frames->particle->orientation;
        return (firn_slice_axes){{rows[0][0], rows[0][1], rows[0][2]},
                                 {rows[1][0], rows[1][1], rows[1][2]}};
    }
    bool parent = child == FIRN_PARENT, in_plane = search->grid.healpix_order == FIRN_IN_PLANE;
    int split = 1 << search->grid.oversampling, levels = parent ? 0 : search->grid.oversampling;
    int32_t pixel = in_plane ? 0
                             : (search->direction_pixel[direction] << (2 * levels)) +
                                   (parent ? 0 : child >> levels);
    int64_t key = 2 * (int64_t)pixel + parent;
    __typeof__(*frames->entries) *frame = &frames->entries[key % FIRN_REMEMBERED_DIRECTIONS];
    if (frame->key != key) {
        firn_orientation_grid grid = search->grid;
        grid.healpix_order += in_plane ? 0 : levels;
        firn_matrix unturned = firn_grid_orientation(&grid, pixel, 0, FIRN_PARENT);
        frame->key = key;
        for (int i = 0; i < 3; i++) {
            frame->x[i] = unturned.m[0][i];
            frame->y[i] = unturned.m[1][i];
        }
    }
    const double *turn = frames->turns->turns[psi * (split + 1) + (parent ? 0 : 1 + child % split)];
    firn_slice_axes axes;
    for (int i = 0; i < 3; i++) {
        axes.x[i] = (float)(turn[0] * frame->x[i] + turn[1] * frame->y[i]);
        axes.y[i] = (float)(turn[0] * frame->y[i] - turn[1] * frame->x[i]);
    }
    return search->grid_follows_particle ? firn_followed_axes(axes, frames->particle->orientation)
                                         : axes;
}
