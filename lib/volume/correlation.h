/* Fourier shell correlation of two maps.
 *
 * A curve has box / 2 + 1 shells. It is 1 in shell 0, and 0 beyond last_shell and where a map has
 * no power. The work grows with last_shell. The results do not depend on the number of threads. */
#ifndef FIRN_VOLUME_CORRELATION_H
#define FIRN_VOLUME_CORRELATION_H

#include "base/error.h"
#include "fourier/fourier.h"
#include "volume/masking.h"

/* Plans, and work space of up to three maps that is worth keeping from one call to the next. */
typedef struct firn_correlator firn_correlator;

/* The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_correlator_create(int box_px, firn_correlator **out,
                                                  firn_error *err);

void firn_correlator_free(firn_correlator *correlator); /* accepts NULL */

int firn_correlator_box(const firn_correlator *correlator);

/* That of map 0 or 1, as the last correlation has left it. */
const firn_fourier *firn_correlator_transform(const firn_correlator *correlator, int map);

/* Both maps are first multiplied by mask, unless that is NULL. */
FIRN_NODISCARD firn_status firn_correlate_maps(firn_correlator *correlator,
                                               const float *const maps[2], const float *mask,
                                               int last_shell, double *fsc, firn_error *err);

/* Does one firn_fsc_task. One with random phases always follows the unmasked one of its maps. */
typedef firn_status firn_fsc_function(void *context, const firn_fsc_task *task, double *fsc,
                                      firn_error *err);

/* The host's; its context is a firn_correlator. */
firn_fsc_function firn_correlator_run;

/* The masked FSC, less the correlation that the mask itself makes (Chen et al. 2013,
 * Ultramicroscopy 135, 24). Phases are randomised from the first shell whose unmasked FSC is below
 * 0.8, and the correction starts two shells later. Without such a shell the result is the unmasked
 * FSC. `masked` has no random phases, but has their key. */
FIRN_NODISCARD firn_status firn_fsc_correct_for_mask(firn_fsc_function *correlate, void *context,
                                                     int box_px, firn_fsc_task masked, double *fsc,
                                                     firn_error *err);

#endif
