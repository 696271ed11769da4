/* The stacks of a particle set, checked against its rows. */
#ifndef FIRN_IO_IMAGES_STACK_SET_H
#define FIRN_IO_IMAGES_STACK_SET_H

#include "io/particles/particles.h"
#include "io/stack.h"

/* One stack for each of particles->stack_names. Fails, listing the rows, unless every image lies in
 * a complete stack of its optics group's box. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_stack_set_inspect(const firn_particles *particles, int thread_count,
                                                  firn_stack **out, firn_error *err);

void firn_stack_set_free(firn_stack *stacks, int32_t count); /* accepts NULL */

#endif
