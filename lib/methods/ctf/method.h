/* --refine_ctf: the fits of lib/methods/ctf between the iterations of an auto-refinement.
 *
 * The new values go into the particle set and its document, so the _data.star files hold them and a
 * continued job reads them like any input. Without the option these functions do nothing. */
#ifndef FIRN_METHODS_CTF_METHOD_H
#define FIRN_METHODS_CTF_METHOD_H

#include "engine/refinement.h"

/* The column in which a checkpoint keeps how far the fits have moved each defocus. */
#define FIRN_DEFOCUS_CHANGE_LABEL "firnDefocusChange"

/* Once the particles are read. Fails for those that cannot be fitted. */
FIRN_NODISCARD firn_status firn_ctf_job_check(const firn_refinement *job, firn_error *err);

/* Collective, before an iteration begins. Fits if the resolution is fine enough and has stalled,
 * and if it or the angular sampling is finer than at the last fit. */
FIRN_NODISCARD firn_status firn_ctf_job_refine(firn_refinement *job, firn_error *err);

/* After the last iteration. Says so if no fit was ever due. */
void firn_ctf_job_conclude(const firn_refinement *job);

#endif
