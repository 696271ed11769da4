/* What the CPU backend's firn_reference and firn_sums point to. */
#ifndef FIRN_CPU_SETUP_HANDLES_H
#define FIRN_CPU_SETUP_HANDLES_H

#include "backend/backend.h"
#include "volume/reconstruction/storage.h"

/* A handle uses one of its two volumes. That has no voxels until its first use in an iteration, but
 * keeps its buffer. */
typedef struct firn_cpu_handle {
    struct firn_cpu_handle *next; /* of the same device */
    firn_host_reference reference;
    firn_host_sums sums;
    int64_t unflushed; /* particles in the first level of the sums */
} firn_cpu_handle;

static inline firn_host_reference *firn_cpu_reference(firn_reference *handle)
{
    return &((firn_cpu_handle *)handle)->reference;
}

static inline firn_cpu_handle *firn_cpu_sums(firn_sums *handle)
{
    return (firn_cpu_handle *)handle;
}

#endif
