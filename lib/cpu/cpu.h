/* The backend on FFTW, OpenMP and SIMD kernels chosen at run time.
 *
 * Two environment variables serve tests. FIRN_CPU_KERNELS names a set of kernels
 * (cpu/kernels/kernels.h). FIRN_CPU_PATHS=small shrinks all work space, so that a tiny job takes
 * the steps of a huge one. */
#ifndef FIRN_CPU_CPU_H
#define FIRN_CPU_CPU_H

#include "cpu/setup/handles.h"
#include "cpu/setup/open.h"

bool firn_cpu_is_device(const firn_device *device);

/* For a caller that adds to such a device's sums itself: gives firn_cpu_sums(sums) its voxels. */
FIRN_NODISCARD firn_status firn_cpu_need_sums(firn_device *device, firn_sums *sums,
                                              firn_error *err);

#endif
