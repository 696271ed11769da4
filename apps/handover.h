/* Standing in for RELION through a link named relion_*, and stepping aside where firn cannot.
 *
 * Every rank decides alike. Hand over before MPI starts, and before signals are set up. */
#ifndef FIRN_APPS_HANDOVER_H
#define FIRN_APPS_HANDOVER_H

#include "base/options.h"

bool firn_is_called_as_relion(int argc, char *const *argv);

/* Says that firn does not support the obstacle, and becomes the next program of the link's name on
 * PATH. Returns only if there is none. */
FIRN_NODISCARD firn_status firn_hand_over(const char *obstacle, int argc, char *const *argv,
                                          firn_error *err);

/* That, if called through a link with an unsupported option. Otherwise it does nothing. */
FIRN_NODISCARD firn_status firn_hand_over_options(const firn_command *command, int argc,
                                                  char *const *argv, firn_error *err);

#endif
