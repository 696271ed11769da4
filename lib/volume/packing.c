#include "volume/packing.h"

#include <string.h>

#include "base/alloc.h"
#include "fourier/ball.h"

/* Below this a second thread costs more than it saves. */
enum { THREADED_VOXELS = 1 << 14 };

/* Back-projection reaches the corners of the cells within the grid's radius. */
firn_packed_ball firn_packed_ball_whole(firn_volume_grid grid)
{
    return (firn_packed_ball){grid.radius + 2, grid.reach, grid.planar ? 0 : grid.reach, false};
}

firn_packed_ball firn_packed_ball_centre(firn_volume_grid grid, int shell)
{
    int radius = grid.padding * shell;
    return radius > grid.reach ? firn_packed_ball_whole(grid)
                               : (firn_packed_ball){radius, radius, radius, false};
}

firn_packed_ball firn_packed_ball_unpadded(firn_volume_grid grid)
{
    int radius = grid.radius / grid.padding;
    return (firn_packed_ball){radius + 1, radius, radius, true};
}

static int length_at(firn_packed_ball ball, int y, int z)
{
    int length = firn_row_length(ball.radius * ball.radius, y, z);
    return length <= ball.reach ? length : ball.reach + 1;
}

static int row_length(firn_packed_ball ball, int row)
{
    int y = 0, z = 0;
    firn_packed_row_place(ball, row, &y, &z);
    return length_at(ball, y, z);
}

/* The four quarters of the rows are alike. */
size_t firn_packed_ball_bytes(firn_packed_ball ball)
{
    size_t voxels = 0;
    for (int z = 0; z <= ball.depth; z++)
        for (int y = 0; y <= ball.reach; y++)
            voxels += (size_t)length_at(ball, y, z) * (y > 0 ? 2 : 1) * (z > 0 ? 2 : 1);
    return voxels * FIRN_PACKED_FLOATS * sizeof(float);
}

bool firn_ball_piece_next(firn_ball_piece *piece, size_t most_bytes)
{
    firn_packed_ball ball = piece->ball;
    size_t bytes = most_bytes < FIRN_PIECE_BYTES ? most_bytes : FIRN_PIECE_BYTES;
    int most_voxels = (int)(bytes / (FIRN_PACKED_FLOATS * sizeof(float)));
    int row = piece->first_row + piece->row_count;
    int end = (2 * ball.reach + 1) * (2 * ball.depth + 1);
    while (row < end && row_length(ball, row) == 0)
        row++;
    *piece = (firn_ball_piece){ball, row, 0, 0};
    for (; row < end && piece->row_count < FIRN_PIECE_ROWS; row++, piece->row_count++) {
        int length = row_length(ball, row);
        if (piece->row_count > 0 && piece->voxel_count + length > most_voxels)
            break;
        piece->voxel_count += length;
    }
    return piece->row_count > 0;
}

firn_status firn_ball_pieces_list(firn_packed_ball ball, size_t most_bytes,
                                  firn_ball_piece **pieces, int *count, firn_error *err)
{
    *count = 0;
    for (firn_ball_piece piece = {.ball = ball}; firn_ball_piece_next(&piece, most_bytes);)
        ++*count;
    FIRN_TRY(FIRN_ALLOCATE(*pieces, *count, err));
    firn_ball_piece *next = *pieces;
    for (firn_ball_piece piece = {.ball = ball}; firn_ball_piece_next(&piece, most_bytes);)
        *next++ = piece;
    return FIRN_OK;
}

void firn_ball_piece_starts(const firn_ball_piece *piece, int *starts)
{
    starts[0] = 0;
    for (int i = 0; i < piece->row_count; i++)
        starts[i + 1] = starts[i] + row_length(piece->ball, piece->first_row + i);
}

/* A whole voxel is one store, whose fourth float the next voxel overwrites. */
static void pack_row(const firn_sum *row, int length, float *values)
{
    for (int x = 0; x + 1 < length; x++, values += FIRN_PACKED_FLOATS)
        memcpy(values, row + x, sizeof *row);
    if (length > 0)
        memcpy(values, row + length - 1, FIRN_PACKED_FLOATS * sizeof *values);
}

void firn_sums_pack(firn_volume_grid grid, const firn_sum *sums, const firn_ball_piece *piece,
                    float *values)
{
    int starts[FIRN_PIECE_ROWS + 1];
    firn_ball_piece_starts(piece, starts);
#pragma omp parallel for schedule(static, 64) if (piece->voxel_count > THREADED_VOXELS)
    for (int i = 0; i < piece->row_count; i++) {
        int y = 0, z = 0, length = starts[i + 1] - starts[i];
        firn_packed_row_place(piece->ball, piece->first_row + i, &y, &z);
        float *next = values + (size_t)starts[i] * FIRN_PACKED_FLOATS;
        if (!piece->ball.unpadded)
            pack_row(sums + firn_volume_index(grid, 0, y, z), length, next);
        for (int x = 0; piece->ball.unpadded && x < length; x++, next += FIRN_PACKED_FLOATS) {
            firn_sum total = firn_unpadded_sum(grid, sums, x, y, z);
            pack_row(&total, 1, next);
        }
    }
}

void firn_sums_add_packed(firn_volume_grid grid, const firn_ball_piece *piece, const float *values,
                          firn_sum *sums)
{
    int starts[FIRN_PIECE_ROWS + 1], step = piece->ball.unpadded ? grid.padding : 1;
    firn_ball_piece_starts(piece, starts);
#pragma omp parallel for schedule(static, 64) if (piece->voxel_count > THREADED_VOXELS)
    for (int i = 0; i < piece->row_count; i++) {
        int y = 0, z = 0;
        firn_packed_row_place(piece->ball, piece->first_row + i, &y, &z);
        firn_sum *restrict sum = sums + firn_volume_index(grid, 0, step * y, step * z);
        const float *restrict term = values + (size_t)starts[i] * FIRN_PACKED_FLOATS;
        for (int x = starts[i]; x < starts[i + 1]; x++, sum += step, term += FIRN_PACKED_FLOATS) {
            sum->re += term[0];
            sum->im += term[1];
            sum->weight += term[2];
        }
    }
}
