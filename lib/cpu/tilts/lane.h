/* backend/tilts.h on the CPU, where each thread has a lane. Each image is prepared and inserted as
 * a single particle is. */
#ifndef FIRN_CPU_TILTS_LANE_H
#define FIRN_CPU_TILTS_LANE_H

#include "cpu/expectation.h"

/* Orientations and shifts whose scores are gathered together. */
enum { FIRN_TILT_ROWS = 256, FIRN_TILT_COLUMNS = 96 };

typedef struct {
    _Alignas(64) firn_buffer memory;
    firn_work work[FIRN_STAGE_COUNT]; /* in this thread's seconds */

    int count;
    firn_tilt_particle *particles;
    firn_tilt_image *images;
    firn_insert_tile *tiles; /* [image][tile] */
    firn_sum_tile *operands; /* [image][tile of the alignment], times the match */
    float *totals;           /* [particle][total] */
    firn_sum *merged;        /* [particle][voxel] */

    float *raw;                         /* of one particle */
    float *transfer, *rates, *by_pixel; /* by pixel of the plane */
    float rates_bfactor;                /* for which the rates of damage are; NAN for none */
    firn_preparer preparer;
    firn_inserter inserter;
    firn_group_member member;
    firn_sigma_point *points;
    firn_term *terms;
    firn_complex_tile *shifted; /* [column] */
    float *crosses, *panel;
} firn_cpu_lane;

typedef struct {
    firn_tilt_search base;
    firn_expectation *expectation;
    firn_tilt_setup setup;
    firn_search search; /* the setup's, as the parts for single particles need it */
    const firn_search_setup *parts;
    int tile_count, alignment_tile_count;
    /* The pixels of pass 1 in the merged volume; those outside it lie at 0, and have no share. */
    float *merged_qx, *merged_qy, *merged_share;
    firn_cpu_lane *lanes;
} firn_cpu_tilts;

static inline firn_sum_tile *firn_tilt_operands(const firn_cpu_tilts *self,
                                                const firn_cpu_lane *lane, int64_t image)
{
    return lane->operands + image * self->alignment_tile_count;
}

/* The operations of that name, on the lane with this number. */
firn_status firn_cpu_tilts_prepare(firn_tilt_search *search, int number,
                                   const firn_tilt_particle *particles, int count,
                                   const firn_tilt_image *images, firn_error *err);
firn_status firn_cpu_tilts_insert(firn_tilt_search *search, int number,
                                  const firn_tilt_insertion *insertion, float *totals,
                                  firn_error *err);
firn_status firn_cpu_tilts_screen(firn_tilt_search *search, int number, int class_index,
                                  const float *shift_priors, float *peaks, firn_error *err);
firn_status firn_cpu_tilts_score(firn_tilt_search *search, int number,
                                 const firn_tilt_scoring *scoring, float *scores, firn_error *err);
firn_status firn_cpu_tilts_measure(firn_tilt_search *search, int number,
                                   const firn_tilt_pose *poses, int count, int pixel_count,
                                   float *sums, firn_error *err);

#endif
