/* How much of a GPU's memory a job may take, and how it is divided. */
#ifndef FIRN_GPU_BUDGET_CUH
#define FIRN_GPU_BUDGET_CUH

#include "gpu/device.cuh"

namespace firn
{

/* The backend's configure, begin_iteration and measure_memory. */
firn_status configure(Gpu &gpu, const firn_job_shape *job, firn_error *err);
firn_status plan_iteration(Gpu &gpu, int current_size, firn_error *err);
firn_memory measure_memory(firn_device *device, int current_size);

/* What is taken of the card outside the budget, by libraries and by other programs. */
firn_status measure_foreign_bytes(const Gpu &gpu, size_t *bytes, firn_error *err);

/* Takes what that has grown by out of the budget. As another program may be the cause, it is at
 * most a quarter. */
firn_status charge_foreign_bytes(Gpu &gpu, size_t before, firn_error *err);

} // namespace firn

#endif
