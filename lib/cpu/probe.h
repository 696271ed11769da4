/* Compares predictions with turned and shifted copies of them, for the accuracy estimate. */
#ifndef FIRN_CPU_PROBE_H
#define FIRN_CPU_PROBE_H

#include "cpu/setup.h"

/* Does what backend/backend.h says of probe. */
void firn_cpu_probe(const firn_kernels *kernels, int thread_count, const firn_imaging *imaging,
                    const firn_probe *probes, int count, double *separations);

#endif
