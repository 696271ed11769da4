/* The plots of a CTF refinement. */
#ifndef FIRN_TOOLS_CTF_REFINE_PLOTS_H
#define FIRN_TOOLS_CTF_REFINE_PLOTS_H

#include "methods/ctf/fit.h"

enum { FIRN_CTF_DRAWN_GROUPS = 20 };

/* A PDF of the FSC and of what was fitted. The input must have its defocus_change_angstrom. */
FIRN_NODISCARD firn_status firn_ctf_write_plots(const firn_ctf_request *request,
                                                const firn_ctf_input *input, const char *path,
                                                firn_error *err);

/* The fitted aberrations and magnification of the first FIRN_CTF_DRAWN_GROUPS optics groups, as
 * images under RELION's names, which Doppio shows. Each reaches the maps' Nyquist frequency, with
 * zero at its centre. Phases are in radians, and displacements in Fourier pixels of the maps. */
FIRN_NODISCARD firn_status firn_ctf_write_pictures(const firn_ctf_request *request,
                                                   const firn_ctf_input *input, const char *folder,
                                                   firn_error *err);

#endif
