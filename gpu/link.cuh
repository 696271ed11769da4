/* The firn_link of backend/backend.h on NCCL, which is loaded when it is first asked for.
 * FIRN_NCCL names another library than libnccl.so.2, or is "off". */
#ifndef FIRN_GPU_LINK_CUH
#define FIRN_GPU_LINK_CUH

#include "gpu/device.cuh"

namespace firn
{

firn_status name_link(Gpu &gpu, firn_link_name *name, firn_error *err);
firn_status open_link(Gpu &gpu, const firn_link_name *name, int index, int count, firn_error *err);
firn_status sum_values(Gpu &gpu, int root, float *values, size_t count, firn_error *err);
firn_status reduce_sums(Gpu &gpu, int root, Sums &sums, firn_error *err);
void close_link(Gpu &gpu);

} // namespace firn

#endif
