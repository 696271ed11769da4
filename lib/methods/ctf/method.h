/* --refine_ctf: the fits of this folder, between the iterations of an auto-refinement.
 *
 * They run when the resolution is fine enough and has stalled, if it or the angular sampling is
 * finer than at the last fit. The new values go into the particle set and its document, so the
 * _data.star files hold them and a continued job reads them like any input. */
#ifndef FIRN_METHODS_CTF_METHOD_H
#define FIRN_METHODS_CTF_METHOD_H

#include "engine/engine.h"

/* The column in which a checkpoint keeps how far the fits have moved each defocus. */
#define FIRN_DEFOCUS_CHANGE_LABEL "firnDefocusChange"

/* The resolution and the HEALPix order at the last fit; zeros before the first. */
typedef struct {
    int shell, order;
} firn_ctf_progress;

/* NULL in a job without this method. */
firn_ctf_progress *firn_ctf_progress_of(const firn_model *model);

/* Comes before the method that tests for convergence. Fails for particles that cannot be fitted.
 * first_angstrom is --refine_ctf_at, or 0 for its default. With `idle` no more fits are made. */
FIRN_NODISCARD firn_status firn_ctf_method_add(firn_engine *engine, double first_angstrom,
                                               bool idle, firn_error *err);

#endif
