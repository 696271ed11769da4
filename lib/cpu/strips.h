/* Scores octets of orientations whose slices are fetched as they are needed: pass 2, and pass 1 of
 * a local search. One fetch serves every particle and shift that asks for the octet. */
#ifndef FIRN_CPU_STRIPS_H
#define FIRN_CPU_STRIPS_H

#include "cpu/class_lanes.h"
#include "cpu/setup/lattice.h"
#include "cpu/slice_cache.h"

/* The pixels and shifts of one pass. */
typedef struct {
    const firn_search_setup *setup;
    int strip_count, pair_count;
    firn_strip *strips;
    /* [pair][2]. A pixel that does not count has a factor of 0. */
    float *qx, *qy, *match;
    int32_t *pixel;
    firn_shift_lines lines;
    firn_shift_table table; /* in the image's frame */
    firn_slice_cache cache;
    firn_class_lanes class_lanes; /* for a pass 1 without that cache */
} firn_strips;

/* Up to eight poses, and the consecutive comparisons that use them. */
typedef struct {
    const firn_complex *references[FIRN_OCTET];
    const firn_class_voxel *interleaved; /* those references, if they share an orientation */
    bool one_class, cached;
    firn_lane lanes[FIRN_OCTET];      /* if it is cached */
    firn_slice_axes axes[FIRN_OCTET]; /* if not */
    int lane_count, first_comparison, comparison_count;
} firn_octet;

enum { FIRN_QUEUED_OCTETS = 32, FIRN_QUEUED_COMPARISONS = 256 };

/* Comparisons wait here, so that octets near each other read each part of a reference together. */
typedef struct {
    const firn_strips *strips;
    firn_frame_cache *frames;
    firn_work *work;
    int octet_count, comparison_count;
    firn_octet octets[FIRN_QUEUED_OCTETS];
    firn_comparison comparisons[FIRN_QUEUED_COMPARISONS];
    int32_t *heights; /* of the comparisons, one after another */
    int height_count;
    bool *listed; /* by height; all false between calls */
    float *scratch;
} firn_strip_queue;

/* Borrows cache until the search ends. */
FIRN_NODISCARD firn_status firn_strips_plan(const firn_search_setup *setup, firn_search_pass pass,
                                            firn_buffer *cache, firn_strips *strips,
                                            firn_error *err);

void firn_strip_image_carve(const firn_strips *strips, firn_carver *carver,
                            firn_strip_image *image);

/* Takes a particle's operands, in the plane's order. */
void firn_strips_pack(const firn_strips *strips, const firn_batch_particle *particle,
                      const firn_pixel_operand *by_pixel, firn_strip_image *image);

void firn_strip_queue_carve(const firn_strips *strips, firn_frame_cache *frames, firn_work *work,
                            firn_carver *carver, firn_strip_queue *queue);

/* Starts the octet of the following comparisons, with poses of one class. The scores of the lanes
 * from lane_count on mean nothing. */
void firn_strip_queue_octet(firn_strip_queue *queue, const firn_pose *poses, int lane_count);

/* The same for the poses of a block of the class lanes, which share their orientation. */
void firn_strip_queue_classes(firn_strip_queue *queue, int block, const firn_pose *poses,
                              int lane_count);

/* scores gets [shift][lane], without priors, by the end of the next firn_strip_queue_run. */
void firn_strip_queue_compare(firn_strip_queue *queue, const firn_strip_image *image, bool mate,
                              const int32_t *shifts, int shift_count, float *scores);

void firn_strip_queue_run(firn_strip_queue *queue);

/* Adds the priors of one shift to the scores of its octet, and raises each lane of highest. */
static inline void firn_add_priors(const float *restrict lane_priors, float shift_prior,
                                   float *restrict scores, float *restrict highest)
{
#pragma omp simd
    for (int lane = 0; lane < FIRN_OCTET; lane++) {
        scores[lane] += lane_priors[lane] + shift_prior;
        highest[lane] = scores[lane] > highest[lane] ? scores[lane] : highest[lane];
    }
}

static inline float firn_highest_lane(const float lanes[FIRN_OCTET])
{
    float highest = lanes[0];
    for (int lane = 1; lane < FIRN_OCTET; lane++)
        highest = lanes[lane] > highest ? lanes[lane] : highest;
    return highest;
}

#endif
