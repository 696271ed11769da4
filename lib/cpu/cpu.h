/* The backend on FFTW, OpenMP and SIMD kernels chosen at run time.
 *
 * Two environment variables serve tests. FIRN_CPU_KERNELS names a set of kernels (cpu/kernels.h).
 * FIRN_CPU_PATHS=small shrinks all work space, so that a tiny job takes the steps of a huge one. */
#ifndef FIRN_CPU_CPU_H
#define FIRN_CPU_CPU_H

#include "cpu/volumes.h"

/* The caller closes *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_cpu_open(int thread_count, firn_device **out, firn_error *err);

bool firn_cpu_is_device(const firn_device *device);

/* The volumes of such a device, once configured, for a caller that adds to the sums itself. */
firn_volumes *firn_cpu_volumes(firn_device *device);

#endif
