/* One thread's search for the peaks of a member's posterior; see backend/peak_math.h. */
#ifndef FIRN_CPU_PEAKS_H
#define FIRN_CPU_PEAKS_H

#include "cpu/coarse.h"
#include "cpu/insert.h"

typedef struct {
    const firn_insertion *insertion;
    firn_coarse *coarse;
    firn_frame_cache *frames;
    firn_work *work;
    firn_sum_tile *operands;
    float *kx, *ky; /* in the frame of the member's shifts */
    firn_peak peaks[FIRN_PEAK_COUNT];
} firn_peak_finder;

void firn_peak_finder_carve(const firn_insertion *insertion, firn_coarse *coarse,
                            firn_frame_cache *frames, firn_work *work, firn_carver *carver,
                            firn_peak_finder *finder);

/* After pass 1, if the member has one. Returns whether the finder's peaks stand for the member's
 * posterior, which is then filled in as by firn_peaks_conclude. */
bool firn_find_peaks(firn_peak_finder *finder, int member);

/* Adds those peaks to the volumes, to the member's statistics and to the weights of directions. */
void firn_insert_peaks(const firn_peak_finder *finder, int member, firn_inserter *inserter,
                       double *direction_weights);

#endif
