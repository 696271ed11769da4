#include "star/column.h"

#include <string.h>

#include "base/alloc.h"

enum { SMALLEST_CHUNK_BYTES = 128, LARGEST_CHUNK_BYTES = 1 << 22 };

/* Texts never move, so a column's pool is a list of chunks, the newest first. */
struct firn_text_chunk {
    firn_text_chunk *older;
    size_t used, capacity;
    char bytes[];
};

firn_status firn_cells_create(firn_star_type type, int64_t count, firn_cells **out, firn_error *err)
{
    *out = NULL;
    firn_cells *cells = NULL;
    FIRN_TRY(FIRN_ALLOCATE(cells, 1, err));
    cells->owners = 1;
    cells->type = type;
    firn_status status = type == FIRN_STAR_INTEGER ? FIRN_ALLOCATE(cells->integers, count, err)
                         : type == FIRN_STAR_REAL  ? FIRN_ALLOCATE(cells->reals, count, err)
                                                   : FIRN_ALLOCATE(cells->texts, count, err);
    if (status != FIRN_OK) {
        free(cells);
        return status;
    }
    if (type == FIRN_STAR_TEXT)
        for (int64_t row = 0; row < count; row++)
            cells->texts[row] = "";
    *out = cells;
    return FIRN_OK;
}

firn_status firn_cells_resize(firn_cells *cells, int64_t count, firn_error *err)
{
    return cells->type == FIRN_STAR_INTEGER ? FIRN_RESIZE(cells->integers, count, err)
           : cells->type == FIRN_STAR_REAL  ? FIRN_RESIZE(cells->reals, count, err)
                                            : FIRN_RESIZE(cells->texts, count, err);
}

static char *take_bytes(firn_cells *cells, size_t size)
{
    firn_text_chunk *chunk = cells->chunks;
    if (!chunk || chunk->capacity - chunk->used < size) {
        size_t capacity = chunk ? 2 * chunk->capacity : SMALLEST_CHUNK_BYTES;
        if (capacity > LARGEST_CHUNK_BYTES)
            capacity = LARGEST_CHUNK_BYTES;
        if (capacity < size)
            capacity = size;
        chunk = malloc(sizeof *chunk + capacity);
        if (!chunk)
            return NULL;
        *chunk = (firn_text_chunk){.older = cells->chunks, .capacity = capacity};
        cells->chunks = chunk;
    }
    chunk->used += size;
    return chunk->bytes + chunk->used - size;
}

bool firn_cells_set_text(firn_cells *cells, int64_t row, const char *text, size_t length)
{
    const char *previous = row > 0 ? cells->texts[row - 1] : "";
    if (strncmp(previous, text, length) == 0 && previous[length] == '\0') {
        cells->texts[row] = previous;
        return true;
    }
    char *copy = take_bytes(cells, length + 1);
    if (!copy)
        return false;
    memcpy(copy, text, length);
    copy[length] = '\0';
    cells->texts[row] = copy;
    return true;
}

firn_status firn_cells_copy(const firn_cells *cells, const int64_t *rows, int64_t count,
                            firn_cells *copy, int64_t first, firn_error *err)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t row = rows ? rows[i] : i;
        if (cells->type == FIRN_STAR_INTEGER)
            copy->integers[first + i] = cells->integers[row];
        else if (cells->type == FIRN_STAR_REAL)
            copy->reals[first + i] = cells->reals[row];
        else if (!firn_cells_set_text(copy, first + i, cells->texts[row],
                                      strlen(cells->texts[row])))
            return firn_fail(err, FIRN_NO_MEMORY, "out of memory");
    }
    return FIRN_OK;
}

firn_status firn_cells_gather(const firn_cells *cells, const int64_t *rows, int64_t count,
                              firn_cells **out, firn_error *err)
{
    FIRN_TRY(firn_cells_create(cells->type, count, out, err));
    firn_status status = firn_cells_copy(cells, rows, count, *out, 0, err);
    if (status != FIRN_OK) {
        firn_cells_release(*out);
        *out = NULL;
    }
    return status;
}

firn_cells *firn_cells_share(firn_cells *cells)
{
    if (cells)
        cells->owners++;
    return cells;
}

void firn_cells_release(firn_cells *cells)
{
    if (!cells || --cells->owners > 0)
        return;
    while (cells->chunks) {
        firn_text_chunk *older = cells->chunks->older;
        free(cells->chunks);
        cells->chunks = older;
    }
    free(cells->integers); /* whichever array it is */
    free(cells);
}
