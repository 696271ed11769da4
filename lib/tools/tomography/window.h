/* A particle's window in one tilt image: its binned, centred transform and its transfer function.
 */
#ifndef FIRN_TOOLS_TOMOGRAPHY_WINDOW_H
#define FIRN_TOOLS_TOMOGRAPHY_WINDOW_H

#include "fourier/fft.h"
#include "tools/tomography/project.h"
#include "tools/tomography/tilt_images.h"

/* Fades a square image to a circle that touches a centred box, about the mean outside that. */
typedef struct {
    int side_px;
    float *gains;
    float *outside; /* a pixel's share of that mean */
} firn_circle;

FIRN_NODISCARD firn_status firn_circle_make(int side_px, int diameter_px, firn_pool *pool,
                                            firn_circle *circle, firn_error *err);
void firn_circle_apply(const firn_circle *circle, float *image);

/* The frequency of a row. That of Nyquist counts as negative here, which gives RELION's pixels. */
static inline int firn_window_frequency(int row, int box_px)
{
    return 2 * row < box_px ? row : row - box_px;
}

/* One thread's. Both results have box_px rows of box_px / 2 + 1, as the bare transforms do. */
typedef struct {
    firn_complex *transform; /* plain sums about pixel box / 2, of an image that keeps its mean */
    float *transfer;         /* the CTF times the dose weight; 1 with --no_ctf */
    float *pixels;           /* room for the unbinned window */
    firn_complex *unbinned, *phases;
} firn_window;

/* Start from {0}. */
typedef struct {
    const firn_tomo_project *project;
    int box_px, width, side_px; /* the side is the unbinned window's */
    firn_fft unbinned_fft, binned_fft;
    firn_circle circle;   /* of the unbinned window; without gains if there is none */
    firn_window *windows; /* [thread] */
    int series;
    firn_tilt_images images;
    firn_buffer dose_weights; /* [frame][coefficient] */
    firn_pool pool;
} firn_window_cutter;

/* For the caller's OpenMP threads. Release it after a failure too. */
FIRN_NODISCARD firn_status firn_window_cutter_start(const firn_tomo_project *project, bool fades,
                                                    firn_window_cutter *cutter, firn_error *err);

void firn_window_cutter_release(firn_window_cutter *cutter);

/* Reads the wanted frames of a series. */
FIRN_NODISCARD firn_status firn_window_cutter_load(firn_window_cutter *cutter, int series,
                                                   const bool *wanted, firn_error *err);

static inline const float *firn_frame_dose_weights(const firn_window_cutter *cutter, int frame)
{
    return (const float *)cutter->dose_weights.memory +
           (size_t)frame * cutter->box_px * cutter->width;
}

/* Fills the thread's window, without odd aberrations, for a row of that series. */
firn_window *firn_window_cut(const firn_window_cutter *cutter, int64_t row, int frame, int thread);

#endif
