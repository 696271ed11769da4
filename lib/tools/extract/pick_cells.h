/* One line of a table of picks as cells, and what a heading's cells mean.
 */
#ifndef FIRN_TOOLS_EXTRACT_PICK_CELLS_H
#define FIRN_TOOLS_EXTRACT_PICK_CELLS_H

#include <stdbool.h>

#include "base/error.h"

enum { FIRN_MOST_PICK_CELLS = 256 };

typedef struct {
    const char *texts[FIRN_MOST_PICK_CELLS]; /* without quotes and surrounding spaces */
    int count;
    int filled_count; /* up to the last cell that is not empty */
    bool by_tabs, first_is_quoted;
} firn_pick_cells;

/* Cuts the line up in place: at tabs, else semicolons, else commas, else spaces. A comma is thus
 * never part of a number. */
FIRN_NODISCARD firn_status firn_pick_cells_split(char *line, firn_pick_cells *cells,
                                                 firn_error *err);

/* False for a cell that is absent, or no finite number. */
bool firn_pick_cell_number(const firn_pick_cells *cells, int index, double *value);

typedef enum {
    FIRN_PICK_X,
    FIRN_PICK_Y,
    FIRN_PICK_WIDTH,
    FIRN_PICK_HEIGHT,
    FIRN_PICK_ANGLE,
    FIRN_PICK_SCORE,
    FIRN_PICK_MICROGRAPH,
    FIRN_PICK_ROLE_COUNT
} firn_pick_role;

typedef struct {
    int places[FIRN_PICK_ROLE_COUNT]; /* the cell of each role, or -1 */
    int count;                        /* of columns */
    bool names_centres;               /* as "center_x" does */
    bool repeats;                     /* two columns claim to be x, or y */
} firn_pick_columns;

/* False unless the cells name both x and y. */
bool firn_pick_columns_find(const firn_pick_cells *cells, firn_pick_columns *columns);

#endif
