/* The backend on FFTW, CBLAS, OpenMP and SIMD kernels chosen at run time. */
#ifndef FIRN_CPU_CPU_H
#define FIRN_CPU_CPU_H

#include "backend/backend.h"

/* The caller closes *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_cpu_open(int thread_count, firn_device **out, firn_error *err);

#endif
