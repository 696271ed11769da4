/* The operations of backend/posed.h.
 *
 * A call's volumes lie in gpu.fine, and the transforms that are not kept in gpu.cache. Kept ones
 * take at most three quarters of what the job's own iterations leave, and go only if a call's
 * volumes need their room. */
#ifndef FIRN_GPU_POSED_CUH
#define FIRN_GPU_POSED_CUH

#include <functional>

#include "backend/posed.h"
#include "gpu/device.cuh"

namespace firn
{

struct Posed : firn_posed_images {
    firn_posed_setup setup;
    const firn_posed_pixels *groups; /* on the device, like their arrays */
    std::deque<Buffer> pixel_tables;

    std::vector<float2 *> kept; /* by id, up to the highest so far; NULL unless it is kept */
    std::deque<Buffer> blocks;  /* that hold those */
    size_t block_used;          /* of the last */
    size_t free_bytes;          /* for further blocks */
};

inline Posed &unwrap(firn_posed_images *handle)
{
    return *static_cast<Posed *>(handle);
}

/* Some consecutive particles of a call. Arrays are on the device. */
struct PosedRun {
    int first, count;
    const firn_posed_particle *particles;
    float2 *const *transforms; /* by the pixels of each one's group, and corrected */
};

/* ---- posed/keeping.cu ---- */

firn_status open_posed(Gpu &gpu, const firn_posed_operations *operations,
                       const firn_posed_setup *setup, firn_posed_images **out, firn_error *err);
void close_posed(firn_posed_images *images);

/* Makes gpu.fine this large, and leaves room for the runs. */
firn_status reserve_volumes(Gpu &gpu, Posed &posed, size_t bytes, firn_error *err);

/* Calls `use` for runs that cover the particles, each with tables of its own. Overwrites gpu.work.
 */
using UseRun = std::function<firn_status(const PosedRun &, Tables &)>;
firn_status for_each_run(Gpu &gpu, Posed &posed, const firn_posed_particle *particles, int count,
                         const UseRun &use, firn_error *err);

/* ---- posed/terms.cu ---- */

firn_status multiply_posed(Gpu &gpu, Posed &posed, const firn_posed_terms *terms,
                           const firn_posed_particle *particles, int count, float *products,
                           firn_error *err);
firn_status insert_posed(Gpu &gpu, Posed &posed, const firn_posed_terms *terms,
                         const firn_posed_particle *particles, int count,
                         const firn_posed_insertion *insertion, firn_error *err);

} // namespace firn

#endif
