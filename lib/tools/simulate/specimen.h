/* The true map of each class. */
#ifndef FIRN_TOOLS_SIMULATE_SPECIMEN_H
#define FIRN_TOOLS_SIMULATE_SPECIMEN_H

#include "geometry/symmetry.h"
#include "io/mrc_origin.h"
#include "tools/simulate/settings.h"

typedef struct {
    int box_px;
    double pixel_angstrom;
    int padding; /* for the spectra of these maps */
    int class_count;
    float *maps[FIRN_MOST_SIMULATED_CLASSES];
    firn_map_origin origin; /* at which the maps overlay the first that was given */
} firn_specimen;

/* Fails before any large allocation if the maps and their spectra would not fit the machine's
 * memory. *out is empty on failure. */
FIRN_NODISCARD firn_status firn_specimen_create(const firn_simulation *simulation,
                                                firn_specimen *out, firn_error *err);

void firn_specimen_free(firn_specimen *specimen); /* accepts an empty one */

static inline int64_t firn_specimen_voxels(const firn_specimen *specimen)
{
    return (int64_t)specimen->box_px * specimen->box_px * specimen->box_px;
}

/* The low-passed mean of the first class_count maps. The caller frees *out, after a failure too. */
FIRN_NODISCARD firn_status firn_specimen_blur(const firn_specimen *specimen, int class_count,
                                              double resolution_angstrom, float **out,
                                              firn_error *err);

/* Makes each map after the first as a copy of the first that lacks another lobe, together with
 * that lobe's symmetry mates. */
FIRN_NODISCARD firn_status firn_specimen_remove_lobes(firn_specimen *specimen,
                                                      const firn_symmetry *symmetry,
                                                      firn_error *err);

#endif
