/* The maximisation step: the new model from the sums of an expectation step. */
#ifndef FIRN_ENGINE_MAXIMISATION_H
#define FIRN_ENGINE_MAXIMISATION_H

#include "engine/iteration.h"

/* Collective. Every rank ends with the new parameters, maps, spectra, resolution and changes. The
 * maps of the iteration before the last are overwritten, once their files are complete. */
FIRN_NODISCARD firn_status firn_maximise(firn_engine *engine, firn_iteration *step,
                                         firn_error *err);

#endif
