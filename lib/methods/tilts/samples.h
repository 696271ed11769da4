/* Choosing among the samples of a posterior. */
#ifndef FIRN_METHODS_TILTS_SAMPLES_H
#define FIRN_METHODS_TILTS_SAMPLES_H

#include <stdint.h>

/* Its log weight is score + boost. */
typedef struct {
    float score; /* with the priors */
    float boost; /* for the samples that it stands for, since they were thinned out */
    int32_t view, child, shift;
} firn_tilt_sample;

/* Puts the heaviest first, and gives the length of the leading run that exceeds this share of the
 * weight, but at most a positive cap. There is at least one sample. */
int64_t firn_samples_select(firn_tilt_sample *samples, int64_t count, double fraction, int cap,
                            double *log_total);

/* Keeps at most so many, in their order, and gives their number. The heaviest stay, and the others
 * are drawn in proportion to their weights at this temperature and boosted, so that every sum over
 * the posterior keeps its expected value (Fearnhead and Clifford 2003, J. R. Stat. Soc. B 65, 887).
 * uniform is between 0 and 1. */
int64_t firn_samples_thin(firn_tilt_sample *samples, int64_t count, int most, float temperature,
                          double uniform);

void firn_samples_sort_by_view(firn_tilt_sample *samples,
                               int64_t count); /* then child, then shift */

#endif
