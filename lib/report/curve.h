/* Reading an FSC curve, which has box / 2 + 1 shells. */
#ifndef FIRN_REPORT_CURVE_H
#define FIRN_REPORT_CURVE_H

#include "star/star.h"
#include "volume/resample.h"

#define FIRN_FSC_THRESHOLD 0.143

/* A masked FSC, less what the mask alone correlates (Chen et al. 2013, Ultramicroscopy 135, 24). */
static inline double firn_fsc_without_mask(double masked, double by_mask)
{
    return by_mask < 1 ? (masked - by_mask) / (1 - by_mask) : 0;
}

/* The last shell before the curve first drops below the threshold. */
int firn_curve_last_shell_above(int box_px, const double *fsc, double threshold);

static inline int firn_curve_last_shell(int box_px, const double *fsc)
{
    return firn_curve_last_shell_above(box_px, fsc, FIRN_FSC_THRESHOLD);
}

/* Of a shell, which need not be whole. RELION's files give 999 for shell 0. */
double firn_shell_angstrom(firn_map_grid grid, double shell);

/* Appends a block with a row for each shell, and its index and resolution. */
firn_table *firn_curve_add_shells(firn_map_grid grid, const char *name, firn_star *star);

#endif
