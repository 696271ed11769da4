/* Solvent flattening with RELION's two further masks. */
#ifndef FIRN_BACKEND_SOLVENT_H
#define FIRN_BACKEND_SOLVENT_H

#include "backend/backend.h"
#include "volume/correlation.h"

/* Either mask may be NULL. */
typedef struct {
    const float *lowpass_mask; /* --lowpass_mask */
    int lowpass_shell;         /* the whole shell nearest to --lowpass; at least 1 */
    const float *second_mask;  /* --solvent_mask2 */
} firn_solvent_regions;

/* The map V becomes filter(V) + low-pass(lowpass_mask V), a sum in which the masks are meant not to
 * overlap. Then the region of second_mask is blended into its own mean. Filters on the device, and
 * does the rest on the caller's OpenMP threads. */
FIRN_NODISCARD firn_status firn_solvent_flatten(firn_device *device, int box_px,
                                                const firn_map_filter *filter,
                                                const firn_solvent_regions *regions, float *map,
                                                firn_error *err);

/* firn_fsc_correct_for_mask on the device, which may be NULL, if it can, and otherwise with the
 * correlator. */
FIRN_NODISCARD firn_status firn_correlate_solvent_corrected(
    firn_correlator *correlator, firn_device *device, const float *const maps[2], const float *mask,
    int last_shell, firn_draw_key key, double *fsc, firn_error *err);

#endif
