/* Which stacks an extraction writes, and the STAR files that list them. */
#ifndef FIRN_TOOLS_TOMOGRAPHY_STACK_LIST_H
#define FIRN_TOOLS_TOMOGRAPHY_STACK_LIST_H

#include "tools/tomography/project.h"

/* Start from {0}. */
typedef struct {
    const char **paths; /* [row]; NULL for a particle that is left out */
    int64_t count;      /* of the others */
    firn_pool pool;
} firn_stack_list;

/* Whether a frame belongs in a particle's stack. */
bool firn_stack_has_frame(const firn_tomo_project *project, int64_t row, int frame);

/* Notes what is left out. Fails if that is everything, or a result would replace an input. Release
 * the pool after a failure too. */
FIRN_NODISCARD firn_status firn_stack_list_make(const firn_tomo_project *project,
                                                firn_stack_list *list, firn_error *err);

/* Those of an earlier job, which must not outlive the stacks that they describe. */
FIRN_NODISCARD firn_status firn_stack_list_remove_files(const firn_tomo_project *project,
                                                        firn_stack_list *list, firn_error *err);

/* Writes particles.star, any motion.star and, last, optimisation_set.star. This changes the
 * project's table, so nothing but its release may follow. */
FIRN_NODISCARD firn_status firn_stack_list_write(firn_tomo_project *project, firn_stack_list *list,
                                                 firn_error *err);

#endif
