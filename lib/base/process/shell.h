/* Running other programs through the shell, side by side.
 *
 * They have no standard input, and share a process group of their own. That group is ended if this
 * process dies, by whatever signal, so that none of them writes into a job that has been resumed.
 */
#ifndef FIRN_BASE_PROCESS_SHELL_H
#define FIRN_BASE_PROCESS_SHELL_H

#include "base/text.h"

/* The caller fills in the line, and releases the rest. */
typedef struct {
    firn_text line;
    int wait_status;          /* as from waitpid */
    firn_text output, errors; /* the ends of its standard output and error, without blanks around */
} firn_shell_command;

void firn_shell_command_release(firn_shell_command *command); /* accepts {0} */

/* Judges a command that has ended. */
typedef firn_status firn_shell_verdict(void *context, const firn_shell_command *command,
                                       firn_error *err);

/* Runs the commands in their order, so many at a time. A failing verdict, or a request to stop,
 * ends those that still run. */
FIRN_NODISCARD firn_status firn_shell_run(firn_shell_command *commands, int count, int at_once,
                                          firn_shell_verdict *verdict, void *context,
                                          firn_error *err);

/* "exited with status 1", or "was killed by signal 9". */
firn_phrase firn_shell_describe_end(const firn_shell_command *command);

/* Sets *missing if the line starts with a plain name that the shell cannot run. */
FIRN_NODISCARD firn_status firn_shell_look_up(const char *line, bool *missing, firn_error *err);

#endif
