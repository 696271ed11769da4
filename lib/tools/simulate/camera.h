/* Makes the image of a simulated particle: slice, belt, CTF, aberrations, shift and noise. */
#ifndef FIRN_TOOLS_SIMULATE_CAMERA_H
#define FIRN_TOOLS_SIMULATE_CAMERA_H

#include "fourier/fft.h"
#include "tools/simulate/belt.h"
#include "tools/simulate/spectrum.h"
#include "tools/simulate/truth.h"

/* The padded spectra of a class: all of it or, with a motion, the part that rests and the part that
 * turns. */
typedef struct {
    firn_fourier *resting, *turning; /* turning may be NULL */
} firn_simulated_class;

/* Immutable, so threads may share it. */
typedef struct {
    const firn_simulation *simulation;
    const firn_belt *belt;
    int box_px, width;
    float *noise_levels; /* standard deviation of each part of each coefficient */
    float *damage_rates; /* of each coefficient */
    size_t plane_size;   /* of a transform, in whole cache lines */
    firn_fft fft;
} firn_camera;

/* Borrows a settled simulation and a belt, which may be NULL. Release it also after a failure. */
FIRN_NODISCARD firn_status firn_camera_start(const firn_simulation *simulation,
                                             const firn_belt *belt, firn_camera *camera,
                                             firn_error *err);
void firn_camera_release(firn_camera *camera); /* accepts {0} */

/* One thread's work space for the calls below, which it releases with free(). */
FIRN_NODISCARD firn_status firn_camera_allocate_work(const firn_camera *camera, firn_complex **work,
                                                     firn_error *err);

/* Fills image with gain times the view of a class or, if that is NULL, with the particle's junk if
 * it has any. Adds its noise if that is wanted, which has an expected variance of 1. */
void firn_camera_expose(const firn_camera *camera, int64_t id, const firn_simulated_class *class,
                        float gain, bool with_noise, firn_complex *work, float *image);

typedef struct {
    const firn_simulated_class *class;
    float gain;
    bool with_noise;
    bool premultiply; /* signal and noise, by the CTF and the dose weight */
} firn_exposure;

/* The same for a given view of the particle, or for noise alone if that is NULL. */
void firn_camera_expose_view(const firn_camera *camera, int64_t id, const firn_truth *view,
                             const firn_exposure *exposure, firn_complex *work, float *image);

/* Fills side^2 values with the noise of the large image of that number. */
void firn_camera_fill_with_noise(const firn_camera *camera, int64_t number, int side,
                                 firn_complex *work, float *tile, float *values);

/* Fills side^2 values with noise and with the micrograph's `count` images, all negated. work and
 * tile, which has room for an image, are the calling thread's. */
void firn_micrograph_compose(const firn_camera *camera, int64_t micrograph, const float *images,
                             int count, firn_complex *work, float *tile, float *values);

#endif
