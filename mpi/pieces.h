/* Splitting a transfer of any size into pieces that MPI's int counts can name.
 *
 *     for (firn_piece p = firn_pieces(count, sizeof(float), most); firn_piece_next(&p);)
 *         move((char *)values + p.offset_bytes, p.length);
 */
#ifndef FIRN_MPI_PIECES_H
#define FIRN_MPI_PIECES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    size_t offset_bytes;
    int length; /* in items */
    size_t remaining, item_bytes, most_items;
} firn_piece;

/* A piece holds at least one item, and stays under 2 GiB whatever most_bytes says. */
static inline firn_piece firn_pieces(size_t count, size_t item_bytes, size_t most_bytes)
{
    size_t most_items = (most_bytes < INT32_MAX ? most_bytes : INT32_MAX) / item_bytes;
    return (firn_piece){
        .remaining = count, .item_bytes = item_bytes, .most_items = most_items ? most_items : 1};
}

static inline bool firn_piece_next(firn_piece *piece)
{
    piece->offset_bytes += (size_t)piece->length * piece->item_bytes;
    piece->length =
        (int)(piece->remaining < piece->most_items ? piece->remaining : piece->most_items);
    piece->remaining -= (size_t)piece->length;
    return piece->length > 0;
}

#endif
