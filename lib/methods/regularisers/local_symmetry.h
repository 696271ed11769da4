/* --local_symmetry: averages the copies of a subunit that no point group relates.
 *
 * With g[V] a map moved by an operator, each mask m and its n operators give the mean
 * U = m sum g^-1[V] / n. With S and w the sums of g[U] and g[m] over all masks, V becomes S / w
 * where w > 1, and S + (1 - w) V elsewhere. */
#ifndef FIRN_METHODS_REGULARISERS_LOCAL_SYMMETRY_H
#define FIRN_METHODS_REGULARISERS_LOCAL_SYMMETRY_H

#include "engine/engine.h"

/* Borrows the path of the operators' file. Every rank reads that and its masks at the start. */
FIRN_NODISCARD firn_status firn_local_symmetry_add(firn_engine *engine, const char *path,
                                                   firn_error *err);

#endif
