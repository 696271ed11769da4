/* Gaussian noise for projections: white, or with the spectra of a refinement's model file. */
#ifndef FIRN_TOOLS_RECONSTRUCT_PROJECT_NOISE_H
#define FIRN_TOOLS_RECONSTRUCT_PROJECT_NOISE_H

#include "base/buffer.h"
#include "tools/reconstruct/bench.h"

/* The result, [particle], points to 1 / sigma^2 for each shell of its images. It lies in the pool.
 */
FIRN_NODISCARD firn_status firn_noise_read(const char *model_path, const firn_particles *particles,
                                           firn_pool *pool, const float ***weights,
                                           firn_error *err);

/* Both add to an image. Their draws depend only on the seed and the id. */
void firn_noise_add_white(uint32_t seed, int64_t id, float deviation, int box_px, float *image);
void firn_noise_add_coloured(uint32_t seed, int64_t id, const float *weights, int box_px,
                             firn_bench *bench, float *image);

#endif
