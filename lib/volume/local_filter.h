/* The filter of volume/bands.h, on the host. */
#ifndef FIRN_VOLUME_LOCAL_FILTER_H
#define FIRN_VOLUME_LOCAL_FILTER_H

#include "base/error.h"
#include "volume/bands.h"

/* Filters the map in place, on the caller's OpenMP threads, whose number does not change the
 * result. */
FIRN_NODISCARD firn_status firn_map_filter_locally(const firn_band_task *task, firn_error *err);

#endif
