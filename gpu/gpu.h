/* The backend on CUDA, cuFFT and tensor cores. A build without CUDA has the same functions, which
 * then fail with a clear message. Nothing touches the driver until one of them is called. */
#ifndef FIRN_GPU_GPU_H
#define FIRN_GPU_GPU_H

#include "backend/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int ordinal;       /* the CUDA device number */
    int thread_count;  /* host threads that read images */
    int sharing_count; /* processes of this job on the device, which get equal shares */
    size_t max_bytes;  /* for the whole device, contexts included; 0 for whatever is free */
    size_t spare_bytes; /* to leave free */
} firn_gpu_options;

/* Whether this build has the CUDA backend. */
bool firn_gpu_built(void);

/* Fails, saying why, unless there is at least one device. */
FIRN_NODISCARD firn_status firn_gpu_count(int *count, firn_error *err);

/* Takes up to a second, so a program may call it on a side thread while it reads its input, and
 * use the device from another thread afterwards. An unknown ordinal is an error that lists the
 * devices. The caller closes *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_gpu_open(const firn_gpu_options *options, firn_device **out,
                                         firn_error *err);

#ifdef __cplusplus
}
#endif

#endif
