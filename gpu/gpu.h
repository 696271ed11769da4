/* The backend on CUDA, cuFFT and tensor cores. A build without CUDA has the same functions, which
 * then fail with a clear message. Nothing touches the driver until one of them is called. */
#ifndef FIRN_GPU_GPU_H
#define FIRN_GPU_GPU_H

#include "backend/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int ordinal;        /* the CUDA device number */
    int thread_count;   /* host threads that read images */
    int sharing_count;  /* times that this job opens the device, for equal shares */
    size_t max_bytes;   /* for the whole device, contexts included; 0 for whatever is free */
    size_t spare_bytes; /* to leave free */
} firn_gpu_options;

/* Whether this build has the CUDA backend. */
bool firn_gpu_built(void);

/* Fails, saying why, unless there is at least one device. */
FIRN_NODISCARD firn_status firn_gpu_count(int *count, firn_error *err);

typedef struct {
    char name[104];
    char uuid[48];       /* "GPU-...", as nvidia-smi prints it; a MIG instance has its own */
    int64_t bus_address; /* schedulers number a host's devices in the order of these */
    size_t total_bytes;
    int capability; /* 90 for compute capability 9.0 */
} firn_gpu_facts;

/* Makes no context on the device. An unknown ordinal is an error that lists the devices. */
FIRN_NODISCARD firn_status firn_gpu_describe(int ordinal, firn_gpu_facts *facts, firn_error *err);

/* CUDA versions, 12040 for 12.4: the newest that the driver supports, and that of this build's
 * toolkit. Each is 0 if there is none. */
void firn_gpu_versions(int *driver, int *runtime);

/* What this build has code for, as CMake lists it but with spaces: "75-real 80-real 90". */
const char *firn_gpu_architectures(void);

/* Whether firn can run on such a card under this driver. The message names the card. A card that no
 * build of firn could use gives FIRN_BAD_INPUT. */
FIRN_NODISCARD firn_status firn_gpu_check(const firn_gpu_facts *facts, firn_error *err);

/* Opens the device, runs a kernel and a cuFFT transform, and checks their results. */
FIRN_NODISCARD firn_status firn_gpu_test(int ordinal, firn_error *err);

/* Takes up to a second, so a program may call it on a side thread while it reads its input, and
 * use the device from another thread afterwards. An unknown ordinal is an error that lists the
 * devices. The caller closes *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_gpu_open(const firn_gpu_options *options, firn_device **out,
                                         firn_error *err);

#ifdef __cplusplus
}
#endif

#endif
