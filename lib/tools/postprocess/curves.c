#include "tools/postprocess/curves.h"

#include "volume/image_math.h"

/* The mask spreads the step to random phases over about this many shells. */
enum { MARGIN_SHELLS = 2 };

#define LEAST_WEIGHTED_FSC 1e-4

double firn_curves_by_mask(int first_shell, const firn_fsc_curves *curves, int shell)
{
    return shell < first_shell + MARGIN_SHELLS ? 0 : curves->randomised[shell];
}

void firn_curves_correct(int box_px, int first_shell, const firn_fsc_curves *curves)
{
    for (int j = 0; j <= box_px / 2; j++)
        curves->corrected[j] =
            firn_fsc_without_mask(curves->masked[j], firn_curves_by_mask(first_shell, curves, j));
}

void firn_curve_weigh(const double *fsc, firn_filter *filter)
{
    int end = 0;
    while (end <= filter->box_px / 2 && fsc[end] >= LEAST_WEIGHTED_FSC)
        end++;
    for (int squared = 0; squared < filter->count; squared++) {
        int j = firn_shell(squared);
        filter->gains[squared] *= j < end ? (float)sqrt(2 * fsc[j] / (1 + fsc[j])) : 0;
    }
}

static void add_shell(const firn_fsc_curves *curves, const double signal_ratios[2], int j,
                      firn_table *table)
{
    const char *const scaled_labels[2] = {"rlnFourierShellCorrelationParticleMaskFraction",
                                          "rlnFourierShellCorrelationParticleMolWeight"};
    double plain = curves->unmasked[j];
    if (curves->masked)
        firn_table_set_real(table, "rlnFourierShellCorrelationCorrected", j, curves->corrected[j]);
    for (int i = 0; i < 2; i++) {
        double ratio = signal_ratios[i], divisor = 1 + (ratio - 1) * plain;
        if (ratio > 0)
            firn_table_set_real(table, scaled_labels[i], j,
                                divisor != 0 ? ratio * plain / divisor : 0);
    }
    firn_table_set_real(table, "rlnFourierShellCorrelationUnmaskedMaps", j, plain);
    if (!curves->masked)
        return;
    firn_table_set_real(table, "rlnFourierShellCorrelationMaskedMaps", j, curves->masked[j]);
    firn_table_set_real(table, "rlnCorrectedFourierShellCorrelationPhaseRandomizedMaskedMaps", j,
                        curves->randomised[j]);
}

void firn_curves_add_block(const firn_fsc_curves *curves, firn_map_grid grid,
                           const double signal_ratios[2], const char *name, firn_star *star)
{
    firn_table *table = firn_curve_add_shells(grid, name, star);
    for (int j = 0; j <= grid.box_px / 2; j++)
        add_shell(curves, signal_ratios, j, table);
}
