/* Standing in for RELION through a link named relion_*, and stepping aside where firn cannot.
 *
 * Every rank decides alike. Hand over before MPI starts, and before signals are set up. */
#ifndef FIRN_TOOLS_PROGRAM_HANDOVER_H
#define FIRN_TOOLS_PROGRAM_HANDOVER_H

#include "base/options.h"

/* Whether the program was called through a link, with a line that RELION may be given. */
bool firn_may_hand_over(const firn_parsed *parsed, int argc, char *const *argv);

/* Whether PATH has another program of the link's name. */
bool firn_relion_is_at_hand(char *const *argv);

/* The option for whose sake the job goes to RELION, or NULL. */
const firn_option *firn_option_for_relion(const firn_parsed *parsed, char *const *argv);

/* By the launcher's environment, since MPI has not started. */
bool firn_is_first_rank(void);

/* Says that firn does not support the obstacle, and becomes the next program of the link's name on
 * PATH. Returns only if there is none. */
FIRN_NODISCARD firn_status firn_hand_over(const char *obstacle, int argc, char *const *argv,
                                          firn_error *err);

/* That, if called through a link with an unsupported option. Otherwise it does nothing. */
FIRN_NODISCARD firn_status firn_hand_over_options(const firn_command *command, int argc,
                                                  char *const *argv, firn_error *err);

#endif
