/* Undoing the modulation transfer function of a detector. */
#ifndef FIRN_TOOLS_POSTPROCESS_MTF_H
#define FIRN_TOOLS_POSTPROCESS_MTF_H

#include "volume/filter.h"

/* Divides the filter, below the map's Nyquist frequency, by the curve in the first block of a STAR
 * file. The curve is interpolated linearly, and keeps its value beyond either end. binning is the
 * map's pixel size over the detector's. */
FIRN_NODISCARD firn_status firn_mtf_divide(const char *path, double binning, firn_filter *filter,
                                           firn_error *err);

#endif
