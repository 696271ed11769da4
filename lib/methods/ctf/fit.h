/* Fitting CTFs, aberrations and magnification to particles of known pose, against two half maps
 * (Zivanov, Nakane and Scheres 2020, IUCrJ 7, 253). docs/ctf-refinement.md has the model. */
#ifndef FIRN_METHODS_CTF_FIT_H
#define FIRN_METHODS_CTF_FIT_H

#include "methods/ctf/request.h"

/* Fails for particles that no fit can use, such as those that are multiplied by their CTF. */
FIRN_NODISCARD firn_status firn_ctf_check_particles(const firn_particles *particles,
                                                    firn_error *err);

/* The current size at which the fits use the half maps. fsc is as in firn_ctf_input. */
int firn_ctf_reference_size(int box_px, const double *fsc);

/* Collective, on the device and the caller's OpenMP threads. Fits the optics groups, then the
 * particles, and logs what it changes. A listed value changes only as far as the data bear out.
 * Every rank gets the same values. After a failure they are unspecified. */
FIRN_NODISCARD firn_status firn_ctf_fit(const firn_ctf_request *request,
                                        const firn_ctf_input *input, firn_error *err);

/* Of a magnification matrix: the mean of its singular values, and their difference. */
typedef struct {
    double mean, anisotropy;
} firn_stretch;

firn_stretch firn_ctf_stretch(const firn_geometry *geometry);

#endif
