/* Sums as they travel between devices and ranks: only the voxels of a ball, row after row, with
 * three floats each. That is 39% of the cube's bytes. Valid as both C and CUDA. */
#ifndef FIRN_VOLUME_PACKING_H
#define FIRN_VOLUME_PACKING_H

#include "base/error.h"
#include "volume/volume_math.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    FIRN_PACKED_FLOATS = 3, /* of a voxel: re, im, weight */
    FIRN_PIECE_BYTES = 8 << 20,
    FIRN_PIECE_ROWS = 8192
};

/* The points within the radius that have 0 <= x <= reach, |y| <= reach and |z| <= depth. */
typedef struct {
    int radius, reach, depth;
    /* A point stands for the total of the padded voxels that round to it. That total is added to
     * the one in their middle, which is all that an FSC needs. */
    bool unpadded;
} firn_packed_ball;

/* All that sums can hold. */
firn_packed_ball firn_packed_ball_whole(firn_volume_grid grid);

/* What the join of two halves up to a shell reads. */
firn_packed_ball firn_packed_ball_centre(firn_volume_grid grid, int shell);

/* What an FSC reads. */
firn_packed_ball firn_packed_ball_unpadded(firn_volume_grid grid);

size_t firn_packed_ball_bytes(firn_packed_ball ball);

/* Rows of a ball, y fastest. Start from {ball}, which is an empty piece before the first. */
typedef struct {
    firn_packed_ball ball;
    int first_row, row_count, voxel_count;
} firn_ball_piece;

/* Moves on to the rows that follow, as many as fit most_bytes and the two limits above, and at
 * least one. False after the last. */
bool firn_ball_piece_next(firn_ball_piece *piece, size_t most_bytes);

/* All pieces of a ball. The caller frees *pieces, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_ball_pieces_list(firn_packed_ball ball, size_t most_bytes,
                                                 firn_ball_piece **pieces, int *count,
                                                 firn_error *err);

/* starts[i] gets the number of the piece's voxels before its row i, for 0 <= i <= row_count. */
void firn_ball_piece_starts(const firn_ball_piece *piece, int *starts);

FIRN_MATH size_t firn_ball_piece_floats(const firn_ball_piece *piece)
{
    return (size_t)piece->voxel_count * FIRN_PACKED_FLOATS;
}

FIRN_MATH void firn_packed_row_place(firn_packed_ball ball, int row, int *y, int *z)
{
    *y = row % (2 * ball.reach + 1) - ball.reach;
    *z = row / (2 * ball.reach + 1) - ball.depth;
}

/* The total of the padded voxels that round to a point. */
FIRN_MATH firn_sum firn_unpadded_sum(firn_volume_grid grid, const firn_sum *sums, int qx, int qy,
                                     int qz)
{
    firn_padded_span xs = firn_padded_span_of(qx, grid, 0);
    firn_padded_span ys = firn_padded_span_of(qy, grid, -grid.reach);
    firn_padded_span zs = firn_padded_span_of(qz, grid, -grid.reach);
    firn_sum total = {0, 0, 0, 0};
    for (int z = zs.first; z <= zs.last; z++) {
        for (int y = ys.first; y <= ys.last; y++) {
            const firn_sum *row = sums + firn_volume_index(grid, 0, y, z);
            for (int x = xs.first; x <= xs.last; x++) {
                total.re += row[x].re;
                total.im += row[x].im;
                total.weight += row[x].weight;
            }
        }
    }
    return total;
}

/* On the host, with the caller's OpenMP threads. sums lie as firn_volume_index says. */
void firn_sums_pack(firn_volume_grid grid, const firn_sum *sums, const firn_ball_piece *piece,
                    float *values);
void firn_sums_add_packed(firn_volume_grid grid, const firn_ball_piece *piece, const float *values,
                          firn_sum *sums);

#ifdef __cplusplus
}
#endif

#endif
