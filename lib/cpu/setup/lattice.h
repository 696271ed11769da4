/* Pixels by column and shifts by line, which turn a sum over both into two shorter sums. */
#ifndef FIRN_CPU_SETUP_LATTICE_H
#define FIRN_CPU_SETUP_LATTICE_H

#include "cpu/setup/setup.h"

/* Finds the pixels that count in one pass by their frequency. */
typedef struct {
    int reach;          /* no |kx| or |ky| is larger */
    int32_t *index;     /* into the plane, or -1 */
    const float *match; /* by that index */
} firn_pixel_finder;

typedef enum { FIRN_PASS_COARSE, FIRN_PASS_FINE } firn_search_pass;

FIRN_NODISCARD firn_status firn_pixel_finder_plan(const firn_search_setup *setup,
                                                  firn_search_pass pass, firn_pixel_finder *finder,
                                                  firn_error *err);

static inline int32_t firn_pixel_at(const firn_pixel_finder *finder, int kx, int ky)
{
    return finder->index[kx * (2 * finder->reach + 1) + ky + finder->reach];
}

/* The distinct ones among some coordinates, in rising order. */
typedef struct {
    int count;
    float *values;
    int32_t *rank; /* of each coordinate */
} firn_levels;

typedef enum { FIRN_SHIFT_X, FIRN_SHIFT_Y, FIRN_SHIFT_HEIGHT } firn_coordinate;

/* Halfway between the extremes. A shift's height is its distance from there in y. */
firn_shift firn_shift_middle(const firn_shift *shifts, int count);

/* Values that differ only by their rounding count as one. */
FIRN_NODISCARD firn_status firn_levels_find(firn_pool *pool, const firn_shift *shifts, int count,
                                            firn_coordinate coordinate, firn_levels *levels,
                                            firn_error *err);

/* The cosine and sine of 2 pi frequency shift / box. */
firn_complex firn_shift_phase(double frequency, double shift_px, int box_px);

/* Multiplies by exp(-i angle), given the angle's cosine and sine. */
static inline firn_complex firn_turn_back(float re, float im, firn_complex phase)
{
    return (firn_complex){re * phase.re + im * phase.im, im * phase.re - re * phase.im};
}

/* The shifts of one pass, in the form that the strip kernel takes. Shifts on the image's lattice
 * have few distinct x and few distinct heights. In a filament's frame only opposite shifts share a
 * height, and each particle needs phases of its own. */
typedef struct {
    const firn_search_setup *setup;
    const firn_shift *shifts;
    firn_shift middle;
    int x_count, height_count;
    int32_t *x_of, *line_of;               /* as in firn_shift_table */
    int32_t *shift_at_x, *shift_at_height; /* one that has it */
} firn_shift_lines;

FIRN_NODISCARD firn_status firn_shift_lines_plan(const firn_search_setup *setup,
                                                 firn_search_pass pass, firn_shift_lines *lines,
                                                 firn_error *err);

int64_t firn_shift_phase_count(const firn_shift_lines *lines);

/* Fills phases for the shifts in the frame of this axis, and returns the table that reads them. */
firn_shift_table firn_shift_table_for(const firn_shift_lines *lines, firn_shift axis,
                                      firn_complex *phases);

#endif
