/* The slice axes of a grid's orientations. This is firn_grid_orientation in single precision, since
 * consumer cards run double precision 32 to 64 times slower. */
#ifndef FIRN_GPU_ORIENTATION_CUH
#define FIRN_GPU_ORIENTATION_CUH

#include "geometry/orientation_math.h"
#include "gpu/launch.cuh"
#include "volume/image_math.h"

namespace firn
{

struct OrientationGrid : firn_orientation_grid {
    float turn[3][3]; /* the perturbation */

    void set(const firn_orientation_grid &grid)
    {
        static_cast<firn_orientation_grid &>(*this) = grid;
        for (int i = 0; i < 9; i++)
            turn[i / 3][i % 3] = (float)grid.perturbation.m[i / 3][i % 3];
    }

    __device__ firn_slice_axes axes(int32_t pixel, int psi_index, int child) const
    {
        firn_grid_point point = firn_grid_point_of(this, pixel, psi_index, child);
        float3 across = {1, 0, 0}, along = {0, 1, 0}; /* the axes at psi = 0 */
        if (healpix_order != FIRN_IN_PLANE) {
            firn_healpix_centre c = firn_healpix_centre_of(point.order, point.pixel);
            float drop = (float)c.drop / (float)c.whole, cos_tilt = c.north ? 1 - drop : drop - 1;
            float2 rot = unit((float)c.half_steps / (float)(4 * c.quarter));
            across = {cos_tilt * rot.x, cos_tilt * rot.y, -sqrtf(drop * (2 - drop))};
            along = {-rot.y, rot.x, 0};
        }
        float2 psi = unit((float)point.half_steps / (float)point.step_count);
        firn_slice_axes axes;
        for (int i = 0; i < 3; i++) {
            float x = across.x * turn[0][i] + across.y * turn[1][i] + across.z * turn[2][i];
            float y = along.x * turn[0][i] + along.y * turn[1][i];
            axes.x[i] = psi.x * x + psi.y * y;
            axes.y[i] = psi.x * y - psi.y * x;
        }
        return axes;
    }

  private:
    __device__ static float2 unit(float half_turns)
    {
        float2 result;
        sincospif(half_turns, &result.y, &result.x);
        return result;
    }
};

} // namespace firn

#endif
