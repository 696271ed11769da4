/* The shifts of one pass, in the form that the strip kernel takes.
 *
 * Shifts on the image's lattice have few distinct x and few distinct heights. In a filament's frame
 * only opposite shifts share a height, and each particle needs phases of its own. */
#ifndef FIRN_CPU_SHIFTS_H
#define FIRN_CPU_SHIFTS_H

#include "cpu/lattice.h"

typedef struct {
    const firn_scene *scene;
    const firn_shift *shifts;
    firn_shift middle;
    int x_count, height_count;
    int32_t *x_of, *line_of;               /* as in firn_shift_table */
    int32_t *shift_at_x, *shift_at_height; /* one that has it */
} firn_shift_lines;

FIRN_NODISCARD firn_status firn_shift_lines_plan(const firn_scene *scene, firn_pass pass,
                                                 firn_shift_lines *lines, firn_error *err);

int64_t firn_shift_phase_count(const firn_shift_lines *lines);

/* Fills phases for the shifts in the frame of this axis, and returns the table that reads them. */
firn_shift_table firn_shift_table_for(const firn_shift_lines *lines, firn_shift axis,
                                      firn_complex *phases);

#endif
