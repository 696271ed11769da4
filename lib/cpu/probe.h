/* The entries of backend/backend.h that fetch slices at given poses, outside any search. */
#ifndef FIRN_CPU_PROBE_H
#define FIRN_CPU_PROBE_H

#include "backend/backend.h"

/* Compares predictions with turned and shifted copies of them, for the accuracy estimate. */
FIRN_NODISCARD firn_status firn_cpu_probe(firn_device *device, const firn_imaging *imaging,
                                          const firn_probe *probes, int count, double *separations,
                                          firn_error *err);

/* In cpu/ctf. */
FIRN_NODISCARD firn_status firn_cpu_open_observer(firn_device *device,
                                                  const firn_observer_setup *setup,
                                                  firn_observer **out, firn_error *err);

/* In cpu/tilts. */
FIRN_NODISCARD firn_status firn_cpu_open_tilts(firn_device *device, const firn_tilt_setup *setup,
                                               firn_tilt_search **out, firn_error *err);

/* In cpu/posed. */
FIRN_NODISCARD firn_status firn_cpu_open_posed(firn_device *device, const firn_posed_setup *setup,
                                               firn_posed_images **out, firn_error *err);

#endif
