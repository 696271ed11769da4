/* Packed sums (volume/packing.h) on a GPU, and their ways to other GPUs. */
#ifndef FIRN_GPU_EXCHANGE_CUH
#define FIRN_GPU_EXCHANGE_CUH

#include "gpu/device.cuh"

namespace firn
{

inline bool holds_sums(const Gpu &gpu, const Sums &sums)
{
    return gpu.in_slabs ? gpu.host->backend->holds_sums(gpu.host, sums.on_host)
                        : sums.ready || !sums.parked.empty();
}

/* These launch kernels, with values in this device's memory. */
firn_status pack_on_device(Gpu &gpu, Sums &sums, const firn_ball_piece &piece, float *values,
                           firn_error *err);
firn_status add_on_device(Gpu &gpu, Sums &sums, const firn_ball_piece &piece, const float *values,
                          firn_error *err);

/* The operations of backend/backend.h. */
firn_status pack_sums(Gpu &gpu, Sums &sums, const firn_ball_piece *piece, float *values,
                      firn_error *err);
firn_status add_packed(Gpu &gpu, Sums &sums, const firn_ball_piece *piece, const float *values,
                       firn_error *err);
firn_status open_inbox(Gpu &gpu, firn_device *sender, float **inbox, firn_error *err);

/* Its firn_link, on NCCL, which is loaded when it is first asked for. FIRN_NCCL names another
 * library than libnccl.so.2, or is "off". */
firn_status name_link(Gpu &gpu, firn_link_name *name, firn_error *err);
firn_status open_link(Gpu &gpu, const firn_link_name *name, int index, int count, double patience_s,
                      firn_error *err);
firn_status sum_values(Gpu &gpu, int root, float *values, size_t count, double patience_s,
                       firn_error *err);
firn_status reduce_sums(Gpu &gpu, int root, Sums &sums, const firn_packed_ball *ball,
                        double patience_s, firn_error *err);
firn_status close_link(Gpu &gpu, firn_error *err);

} // namespace firn

#endif
