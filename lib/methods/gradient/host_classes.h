/* New classes made on the host, from sums that the device gives up: the averages of a 2D
 * classification, and whatever takes a gradient step. */
#ifndef FIRN_METHODS_GRADIENT_HOST_CLASSES_H
#define FIRN_METHODS_GRADIENT_HOST_CLASSES_H

#include "engine/reconstruction.h"

/* What firn_reconstruct_class does, for all classes that this rank owns. */
FIRN_NODISCARD firn_status firn_host_classes_make(firn_refinement *job, const firn_iteration *step,
                                                  const firn_targets *to, firn_error *err);

#endif
