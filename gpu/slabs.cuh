/* Iterations whose sums do not fit the device.
 *
 * The sums then belong to a CPU device, which does all work on them. A search adds to one slab of
 * sections at a time, and goes through its particles again for each further slab. */
#ifndef FIRN_GPU_SLABS_CUH
#define FIRN_GPU_SLABS_CUH

#include "gpu/device.cuh"

namespace firn
{

/* The cells from first_z up to end_z, exclusive. Their corners reach the section end_z. */
struct Slab {
    int first_z, end_z;
    /* Offsets from the volume's origin: of those cells, and of the voxel that sums point to. */
    int first, end, origin;

    __device__ bool holds(int offset) const
    {
        return offset >= first && offset < end;
    }
};

/* The least that an iteration in slabs takes. */
size_t least_bytes_in_slabs(const Gpu &gpu, firn_volume_grid grid);

/* After begin_iteration. Says for the whole iteration where the sums are. */
firn_status choose_slabs(Gpu &gpu, bool in_slabs, firn_error *err);

/* Gives sums their twin on the host, once there is a host. */
firn_status need_host_sums(Gpu &gpu, Sums &sums, firn_error *err);

/* As thick as fits beside the references that are held, or the whole volume. */
Slab first_slab(Gpu &gpu, const firn_search &search);

bool is_last_slab(const Gpu &gpu, const Slab &slab);
Slab next_slab(const Gpu &gpu, const Slab &slab);

/* Holds room for a slab, or for the whole sums, and gives the voxel at slab.origin. */
firn_status need_slab(Gpu &gpu, Sums &sums, const Slab &slab, float4 **origin, firn_error *err);

/* Adds a slab to the host's sums, and zeroes it. */
firn_status send_slab(Gpu &gpu, Sums &sums, const Slab &slab, firn_error *err);

} // namespace firn

#endif
