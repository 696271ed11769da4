/* The optics groups' aberrations and magnification as images over the frequencies, under RELION's
 * names. They are what Doppio shows as the results of these fits. */
#ifndef FIRN_TOOLS_CTF_REFINE_PICTURES_H
#define FIRN_TOOLS_CTF_REFINE_PICTURES_H

#include "methods/ctf/fit.h"

/* Of what was fitted, for the first FIRN_CTF_DRAWN_GROUPS groups. Each reaches the maps' Nyquist
 * frequency, with zero at its centre. Phases are in radians, and displacements in Fourier pixels of
 * the maps. */
FIRN_NODISCARD firn_status firn_ctf_write_pictures(const firn_ctf_request *request,
                                                   const firn_ctf_input *input, const char *folder,
                                                   firn_error *err);

#endif
