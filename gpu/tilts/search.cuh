/* The operations of backend/tilts.h.
 *
 * Lanes take turns on the device, and read their images and choose their samples meanwhile. No
 * image stays on the device from one iteration to the next. The lanes' pixels lie in gpu.cache, raw
 * images and their transforms in gpu.work, and the screen's turned references in gpu.fine. A block
 * of threads takes one image. */
#ifndef FIRN_GPU_TILTS_SEARCH_CUH
#define FIRN_GPU_TILTS_SEARCH_CUH

#include <mutex>

#include "backend/tilts.h"
#include "gpu/search.cuh"

namespace firn
{

constexpr int TILT_THREADS = 128;

/* A lane's prepared particles, on the device. */
struct TiltLane {
    int count;
    firn_tilt_particle *particles;
    firn_tilt_image *images;
    /* [image][pixel]. With P0 = c V: c X and c^2, and the weight of the pixel in a score. */
    float4 *model;
    float4 *inserted; /* [image][pixel]: the terms of B and W */
    float *gains;     /* [image]: 1, or for a correlation one over its norm */
    float *totals;    /* [particle][total] */
    firn_sum *merged; /* [particle][voxel] */
};

/* What kernels know of a search. */
struct TiltPlan {
    Imaging imaging;
    float mask_radius_px, mask_edge_px;
    bool zero_mask, insert_residual;
    float4 *const *sums; /* by class, from the origin */
    const bool *scale_shells;
    int screen_radius, merged_voxels;
    firn_volume_grid merged_grid;
    float padding;
};

struct TiltSearch : firn_tilt_search {
    Gpu *gpu;
    std::mutex turn;
    firn_tilt_setup setup;
    TiltPlan plan;
    std::vector<TiltLane> lanes;
    size_t lane_bytes; /* of its raw images */
    char *raw;
    float *real_images;
    float2 *spectra;

    const firn_tilt_screen *screen;
    const firn_turn *orientations;
    const float4 *ball; /* the places of the screen's voxels */
    float *panel;
    int panel_width; /* in orientations */
};

/* An image's side of a score at one pixel, as in firn_peak_pixel. */
__device__ inline float4 operand_at(const TiltPlan &plan, const TiltLane &lane, int image,
                                    float scale, int pixel)
{
    float4 model = lane.model[(size_t)image * plan.imaging.pitch + pixel];
    float factor = scale * model.w, gain = factor * lane.gains[image];
    return make_float4(gain * model.x, gain * model.y, factor * scale * model.z, 0);
}

__device__ inline float2 shift_phase(const firn_plane &plane, int pixel, firn_shift shift)
{
    return phase_of((plane.kx[pixel] * shift.x + plane.ky[pixel] * shift.y) / (float)plane.box_px);
}

/* These run in a lane's turn. The first takes the raw images from the host's memory. */
firn_status prepare_tilts(TiltSearch &search, TiltLane &lane, const firn_tilt_particle *particles,
                          int count, const firn_tilt_image *images, const char *raw,
                          firn_error *err);
firn_status insert_tilts(TiltSearch &search, TiltLane &lane, const firn_tilt_insertion *insertion,
                         float *totals, firn_error *err);
firn_status screen_tilts(TiltSearch &search, TiltLane &lane, int class_index,
                         const float *shift_priors, float *peaks, firn_error *err);
firn_status score_tilts(TiltSearch &search, TiltLane &lane, const firn_tilt_scoring *scoring,
                        float *scores, firn_error *err);
firn_status measure_tilts(TiltSearch &search, TiltLane &lane, const firn_tilt_pose *poses,
                          int count, int pixel_count, float *sums, firn_error *err);

} // namespace firn

#endif
