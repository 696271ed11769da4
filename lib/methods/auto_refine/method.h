/* Gold-standard refinement of each class (Scheres and Chen 2012, Nat. Methods 9, 853).
 *
 * Each half set has its own model, and the FSC between them sets the prior of both. An automatic
 * refinement makes its sampling finer until nothing improves, and then joins the halves in a last
 * iteration. */
#ifndef FIRN_METHODS_AUTO_REFINE_METHOD_H
#define FIRN_METHODS_AUTO_REFINE_METHOD_H

#include "engine/engine.h"

typedef struct {
    bool automatic;       /* --auto_refine; without it the halves are only kept apart */
    int iteration_limit;  /* --auto_iter_max */
    bool must_converge;   /* the next iteration is the last */
    double join_angstrom; /* --low_resol_join_halves; 0 for none */
    bool masks_fsc;       /* with the solvent mask, or one that a regulariser makes */
} firn_auto_refine_options;

/* Follows firn_class3d_add, for a model with halves. */
FIRN_NODISCARD firn_status firn_auto_refine_add(firn_engine *engine,
                                                const firn_auto_refine_options *options,
                                                firn_error *err);

/* Whether an automatic refinement's next iteration is its last. */
bool firn_auto_refine_has_converged(const firn_engine_options *options,
                                    const firn_schedule *schedule);

/* The last shell in which the halves share their sums, or -1 for none. */
int firn_auto_refine_join_shell(double join_angstrom, const firn_model *model);

#endif
