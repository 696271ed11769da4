/* The part of cpu/cpu.h that CUDA code can include. */
#ifndef FIRN_CPU_SETUP_OPEN_H
#define FIRN_CPU_SETUP_OPEN_H

#include "backend/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The caller closes *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_cpu_open(int thread_count, firn_device **out, firn_error *err);

#ifdef __cplusplus
}
#endif

#endif
