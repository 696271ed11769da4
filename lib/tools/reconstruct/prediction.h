/* A particle's image as a map predicts it, and how the real image compares. */
#ifndef FIRN_TOOLS_RECONSTRUCT_PREDICTION_H
#define FIRN_TOOLS_RECONSTRUCT_PREDICTION_H

#include "tools/reconstruct/views.h"

/* The shift that also moves the phase origin of a plain transform to the centre. */
static inline firn_shift firn_centring_shift(firn_shift shift, int box_px)
{
    int centre = box_px / 2;
    return (firn_shift){shift.x - (float)centre, shift.y - (float)centre};
}

/* How the microscope turns a slice into an image. */
typedef struct {
    float scale;
    bool squared_ctf;
    bool aberrated; /* with the odd aberrations and the MTF */
} firn_prediction;

/* Fills scratch->other_image with a particle's projection, at its origin and with its CTF. Uses
 * both spectra. */
void firn_predict(const firn_views *views, firn_thread_scratch *scratch,
                  const firn_projector *projector, int64_t id, firn_prediction how);

/* One of several maps whose projections add up to an image. */
typedef struct {
    const firn_projector *projector;
    firn_matrix orientation;
    firn_shift origin_px;
} firn_predicted_part;

/* The same for parts that each have their own pose. */
void firn_predict_parts(const firn_views *views, firn_thread_scratch *scratch,
                        const firn_predicted_part *parts, int count, int64_t id,
                        firn_prediction how);

/* Notes whether scratch->image goes with the projection in scratch->other_image or against it, for
 * the check of contrast in firn_queue_process. */
void firn_prediction_compare(const firn_views *views, const firn_thread_scratch *scratch,
                             int64_t id);

/* Before a map is subtracted from unnormalised images. If it is on their own grey scale, as one
 * that another program made of them is, they keep that. */
void firn_views_match_grey_scale(const firn_views *views, const firn_projector *projector);

#endif
