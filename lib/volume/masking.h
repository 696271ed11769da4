/* Masks made from maps, and the Fourier shell correlation within a mask. This is what the host's
 * and the GPU's versions share. Valid as both C and CUDA. */
#ifndef FIRN_VOLUME_MASKING_H
#define FIRN_VOLUME_MASKING_H

#include <stdbool.h>

#include "base/random.h"

/* The low-pass filter of a refinement, which is at half height at a shell. */
FIRN_MATH float firn_lowpass_at(float radius, float shell)
{
    return firn_soft_step(radius, shell - 1, 2);
}

/* What is done to a map in real and Fourier space, in this order. */
typedef struct {
    /* If positive, the transform is multiplied by firn_lowpass_at(|q|, lowpass_shell). */
    double lowpass_shell;
    /* If flatten is set, the map is multiplied by mask or, where that is NULL, by
     * firn_soft_step(r, radius_px, edge_px). A mask keeps its address and content for the life of
     * the device. */
    bool flatten;
    const float *mask;
    float radius_px, edge_px;
} firn_map_filter;

/* A soft mask about a map's density. The map is low-passed as by a firn_map_filter, cleared outside
 * a sphere and cut at a share of its maximum. Every voxel closer than the extension to that body
 * joins it, and a raised cosine follows outside. Both those lengths are above one pixel. */
typedef struct {
    int box_px;
    double lowpass_shell, radius_px, level, extension_px, edge_px;
} firn_outline;

/* A map without positive density gets a mask of ones. */
static inline float firn_outline_threshold(const firn_outline *outline, float highest)
{
    return highest > 0 ? (float)(outline->level * highest) : -INFINITY;
}

/* A map's content ends about so many shells beyond the last that it was reconstructed to. */
enum { FIRN_MARGIN_SHELLS = 2 };

/* The FSC of two maps: 1 in shell 0, and 0 beyond last_shell and where a map has no power. */
typedef struct {
    const float *maps[2];
    const float *mask; /* multiplies both; may be NULL */
    int last_shell;    /* at most box / 2 */
    /* If positive, the maps are first cut off at a radius of last_shell + FIRN_MARGIN_SHELLS, and
     * turned by random phases from this radius on: those of the key, with items 0 and 1. */
    int first_random_shell;
    firn_draw_key key;
} firn_fsc_task;

/* ---- Random phases ---- */

/* A phase is one byte of a draw, and counts parts of a turn. */
enum { FIRN_PHASE_COUNT = 256, FIRN_PHASES_PER_DRAW = 16 };

FIRN_MATH uint32_t firn_phase_row(int box_px, int y, int z)
{
    return (uint32_t)((z + box_px) % box_px * box_px + (y + box_px) % box_px);
}

FIRN_MATH philox4x32_ctr_t firn_draw_phases(firn_draw_key key, int box_px, uint32_t row, int x)
{
    uint32_t draws_per_row = box_px / 2 / FIRN_PHASES_PER_DRAW + 1;
    return firn_random_bits(key, row * draws_per_row + x / FIRN_PHASES_PER_DRAW);
}

FIRN_MATH uint32_t firn_phase_in(const philox4x32_ctr_t *bits, int x)
{
    return bits->v[x % FIRN_PHASES_PER_DRAW / 4] >> (x % 4 * 8) & (FIRN_PHASE_COUNT - 1);
}

/* Where the half transform holds both Friedel mates, they get opposite phases. */
FIRN_MATH uint32_t firn_random_phase(firn_draw_key key, int box_px, int x, int y, int z)
{
    bool mated = x == 0 || 2 * x == box_px;
    uint32_t row = firn_phase_row(box_px, y, z), mate = firn_phase_row(box_px, -y, -z);
    bool mirrored = mated && mate < row;
    philox4x32_ctr_t bits = firn_draw_phases(key, box_px, mirrored ? mate : row, x);
    uint32_t phase = firn_phase_in(&bits, x);
    if (mated && row == mate)
        return phase & FIRN_PHASE_COUNT / 2;
    return mirrored ? -phase % FIRN_PHASE_COUNT : phase;
}

#endif
