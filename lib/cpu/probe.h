/* Compares predictions with turned and shifted copies of them, for the accuracy estimate. */
#ifndef FIRN_CPU_PROBE_H
#define FIRN_CPU_PROBE_H

#include "backend/backend.h"

/* Does what backend/backend.h says of probe. */
FIRN_NODISCARD firn_status firn_cpu_probe(firn_device *device, const firn_imaging *imaging,
                                          const firn_probe *probes, int count, double *separations,
                                          firn_error *err);

#endif
