/* Work on whole maps, on a device that is faster at it and has room, and otherwise on the host.
 *
 * Maps are host arrays of box^3 floats. The host works on the caller's OpenMP threads. */
#ifndef FIRN_BACKEND_MAPS_H
#define FIRN_BACKEND_MAPS_H

#include "backend/backend.h"
#include "volume/bands.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "volume/correlation.h"
#include "volume/padded.h"

/* The caller fills in the first three, and releases it. */
typedef struct {
    firn_device *device; /* configured for this box, or NULL */
    int box_px;
    bool is_2d; /* they are images, which have no device and no bands, outlines or FSC */
    firn_correlator *correlator; /* the host's, made at its first use */
} firn_maps;

void firn_maps_release(firn_maps *maps); /* accepts {0} */

/* A map's coefficients as in volume/padded.h, with the tables that the host makes them with. */
typedef struct {
    firn_volume_grid grid;
    firn_padded *padded;
    firn_complex *coefficients;
} firn_padded_spectrum;

/* The functions below. The host has every entry, and a device those that it likes. A device that
 * gives FIRN_NO_MEMORY leaves the inputs unchanged, and stays usable. */
struct firn_map_operations {
    firn_status (*filter)(firn_maps *maps, const firn_map_filter *filter, float *map,
                          firn_error *err);
    firn_status (*filter_locally)(firn_maps *maps, const firn_band_task *task, firn_error *err);
    firn_status (*outline)(firn_maps *maps, const firn_outline *outline, const float *map,
                           float *mask, firn_error *err);
    firn_status (*correlate)(firn_maps *maps, const firn_fsc_task *task, double *fsc,
                             firn_error *err);
    firn_status (*analyse)(firn_maps *maps, const float *map, const firn_padded_spectrum *spectrum,
                           firn_error *err);
    firn_status (*synthesise)(firn_maps *maps, const firn_padded_spectrum *spectrum,
                              const firn_map_filter *filter, float *map, firn_error *err);
};

FIRN_NODISCARD firn_status firn_maps_filter(firn_maps *maps, const firn_map_filter *filter,
                                            float *map, firn_error *err);

FIRN_NODISCARD firn_status firn_maps_filter_locally(firn_maps *maps, const firn_band_task *task,
                                                    firn_error *err);

FIRN_NODISCARD firn_status firn_maps_outline(firn_maps *maps, const firn_outline *outline,
                                             const float *map, float *mask, firn_error *err);

/* The masked FSC of firn_fsc_correct_for_mask. */
FIRN_NODISCARD firn_status firn_maps_correlate(firn_maps *maps, const firn_fsc_task *task,
                                               double *fsc, firn_error *err);

/* firn_padded_analyse, not for slices, and firn_padded_synthesise, followed by a filter that may be
 * NULL. Threads may do these to different images at once. */
FIRN_NODISCARD firn_status firn_maps_analyse(firn_maps *maps, const float *map,
                                             const firn_padded_spectrum *spectrum, firn_error *err);
FIRN_NODISCARD firn_status firn_maps_synthesise(firn_maps *maps,
                                                const firn_padded_spectrum *spectrum,
                                                const firn_map_filter *filter, float *map,
                                                firn_error *err);

/* RELION's two further masks for solvent flattening. Either may be NULL. */
typedef struct {
    const float *lowpass_mask; /* --lowpass_mask */
    int lowpass_shell;         /* the whole shell nearest to --lowpass; at least 1 */
    const float *second_mask;  /* --solvent_mask2 */
} firn_solvent_regions;

/* The map V becomes filter(V) + low-pass(lowpass_mask V), a sum in which the masks are meant not to
 * overlap. Then the region of second_mask is blended into its own mean. */
FIRN_NODISCARD firn_status firn_maps_flatten_solvent(firn_maps *maps, const firn_map_filter *filter,
                                                     const firn_solvent_regions *regions,
                                                     float *map, firn_error *err);

#ifdef __cplusplus
}
#endif

#endif
