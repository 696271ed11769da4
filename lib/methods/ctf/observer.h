/* Private to lib/methods/ctf: one thread's view of a particle and of its predictions.
 *
 * An observer is focused on one optics group, and lists the Fourier pixels that the fits may use in
 * its images. Arrays of floats are aligned, and have room beyond the last pixel for the kernels. */
#ifndef FIRN_METHODS_CTF_OBSERVER_H
#define FIRN_METHODS_CTF_OBSERVER_H

#include "cpu/kernels/kernels.h"
#include "fourier/fft.h"
#include "methods/ctf/study.h"

typedef struct {
    const firn_study *study;
    const firn_kernels *kernels;
    int group; /* -1 before it is focused */
    const firn_optics_group *optics;

    int64_t capacity; /* of each array, for any group */
    int count;
    int32_t *shell;                     /* of the maps */
    int32_t *source;                    /* in the image's half transform */
    float *kx, *ky, *qx, *qy, *sx, *sy; /* as in firn_plane */
    float *even_rad;
    firn_complex *correction; /* as in firn_optics_tables, with the transform's normalisation */
    /* The CTF's phase for one unit of each of a particle's values. */
    float *basis[FIRN_CTF_TERM_COUNT];
    /* Rings of equal width in basis[FIRN_CTF_DEFOCUS], with its mean in each. */
    int ring_count;
    int32_t *ring;
    float *ring_phase_rad;

    /* Room for results. */
    firn_complex *image, *slices[4];
    float *sine, *cosine, *work[2];

    void *memory;
    float *pixels;
    firn_complex *spectrum;
    firn_fft fft;
} firn_observer;

enum { FIRN_MOST_RINGS = 512 };

/* The caller owns *out, also after a failure. */
FIRN_NODISCARD firn_status firn_observer_create(const firn_study *study, firn_observer **out,
                                                firn_error *err);

void firn_observer_free(firn_observer *observer); /* accepts NULL */

/* Costs nothing if the observer is on that group already. */
FIRN_NODISCARD firn_status firn_observer_focus(firn_observer *observer, int group, firn_error *err);

/* Focuses on a particle's group, and fills `image` with its transform: centred, and without the
 * odd aberrations. Looks for a request to stop. */
FIRN_NODISCARD firn_status firn_observer_read(firn_observer *observer, int64_t id, firn_error *err);

/* The slice at a particle's pose, of its own half map or of the other. */
void firn_observer_slice(const firn_observer *observer, int64_t id, bool own, firn_complex *slice);

/* The other half's slice, and its derivatives by qx and by qy. */
void firn_observer_slopes(const firn_observer *observer, int64_t id, firn_complex *const slices[3]);

/* Fills `sine` with the CTF and, if asked, `cosine` with its derivative by its phase. */
void firn_observer_ctf(firn_observer *observer, const firn_ctf_values *values, bool with_cosine);

/* Re(a conj b). */
static inline float firn_inner(firn_complex a, firn_complex b)
{
    return a.re * b.re + a.im * b.im;
}

#endif
