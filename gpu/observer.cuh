/* The operations of backend/observer.h.
 *
 * No sum in single precision depends on the order of atomics or on the batch, so neither do fits.
 */
#ifndef FIRN_GPU_OBSERVER_CUH
#define FIRN_GPU_OBSERVER_CUH

#include "backend/observer_terms.h"
#include "gpu/device.cuh"

namespace firn
{

struct Observer : firn_observer {
    firn_observer_setup setup;
    firn_observed_pixels pixels; /* with arrays on the device */
    int cell_count;
    std::deque<Buffer> pixel_tables;
    Buffer products; /* float2, [particle][cell] */
};

inline Observer &unwrap(firn_observer *handle)
{
    return *static_cast<Observer *>(handle);
}

__device__ inline firn_observed_ctf observed_ctf(const firn_ctf &ctf, float sx, float sy,
                                                 float even_rad)
{
    float2 phase = phase_of(firn_ctf_phase(&ctf, sx, sy, even_rad) * (float)(-0.5 / FIRN_PI));
    float size = ctf.scale;
    if (ctf.bfactor_angstrom2 != 0)
        size *= expf(-0.25f * ctf.bfactor_angstrom2 * (sx * sx + sy * sy));
    return {size * phase.y, size * phase.x};
}

/* ---- ctf/reading.cu ---- */

firn_status open_observer(Gpu &gpu, const firn_observer_operations *operations,
                          const firn_observer_setup *setup, firn_observer **out, firn_error *err);
void close_observer(firn_observer *observer);
firn_status focus_observer(Gpu &gpu, Observer &observer, const firn_observed_pixels *pixels,
                           firn_error *err);
firn_status sum_pixels(Gpu &gpu, Observer &observer, const firn_observed_particle *particles,
                       int count, firn_pixel_purpose purpose, const float *own_gain,
                       firn_pixel_sums *sums, firn_error *err);
firn_status hold_products(Gpu &gpu, Observer &observer, const firn_observed_particle *particles,
                          int count, const firn_product_weights *weights, firn_error *err);

/* ---- ctf/trials.cu ---- */

firn_status sum_rings(Gpu &gpu, Observer &observer, const firn_ctf_trial *trials, int count,
                      float *sums, firn_error *err);
firn_status sum_phases(Gpu &gpu, Observer &observer, const firn_ctf_trial *trials, int count,
                       firn_phase_sums *sums, firn_error *err);

} // namespace firn

#endif
