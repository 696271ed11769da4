/* Half-map FSC curves, corrected for a mask by phase randomisation (Chen et al. 2013,
 * Ultramicroscopy 135, 24), and what follows from them. Each has box / 2 + 1 shells. */
#ifndef FIRN_TOOLS_POSTPROCESS_CURVES_H
#define FIRN_TOOLS_POSTPROCESS_CURVES_H

#include "report/curve.h"
#include "volume/filter.h"

/* Borrows its arrays. */
typedef struct {
    double *unmasked;
    double *masked, *randomised; /* NULL without a mask */
    double *corrected;
} firn_fsc_curves;

/* What the mask alone correlates in a shell, if phases were randomised from first_shell on. */
double firn_curves_by_mask(int first_shell, const firn_fsc_curves *curves, int shell);

/* Fills in the corrected curve. */
void firn_curves_correct(int box_px, int first_shell, const firn_fsc_curves *curves);

/* Multiplies the filter by sqrt(2 FSC / (1 + FSC)) (Rosenthal and Henderson 2003, J. Mol. Biol.
 * 333, 721), and by zero from the first shell without correlation. */
void firn_curve_weigh(const double *fsc, firn_filter *filter);

/* Appends the block of these curves. Without a mask it holds only the unmasked one. For each of
 * the two ratios that is positive, it also holds the unmasked curve as it would be with that much
 * more signal: for the volume of the mask, and for that of the molecule. */
void firn_curves_add_block(const firn_fsc_curves *curves, firn_map_grid grid,
                           const double signal_ratios[2], const char *name, firn_star *star);

#endif
