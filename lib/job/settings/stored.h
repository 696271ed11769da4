/* The options that a checkpoint keeps, and how a new command line changes them.
 *
 * A checkpoint stores every option that bears on results, defaults included, in the form in which
 * it is typed. Those about resources and about continuing itself are never stored. */
#ifndef FIRN_JOB_SETTINGS_STORED_H
#define FIRN_JOB_SETTINGS_STORED_H

#include "base/text.h"
#include "job/settings/settings.h"

/* The value is "" for a switch. */
typedef struct {
    const char *name, *value;
} firn_stored_option;

typedef struct {
    int count;
    firn_stored_option options[FIRN_MAX_OPTIONS];
    firn_phrase numbers[FIRN_MAX_OPTIONS]; /* room for values that have no other owner */
} firn_stored_options;

/* Both borrow their texts. A list that is full takes no more. */
void firn_stored_add(firn_stored_options *stored, const char *name, const char *value);
void firn_stored_add_number(firn_stored_options *stored, const char *name, double value);

/* Turns on --firstiter_cc, for the job and its checkpoints. */
void firn_settings_add_first_correlation(firn_settings *settings);

/* What a checkpoint of this job keeps. Borrows from the settings. */
void firn_settings_store(const firn_settings *settings, firn_stored_options *stored);

/* Of the options as typed, by row. Equal for command lines that differ only in resources, in --o,
 * in --resume, in --allow_changed_inputs and in order. */
uint32_t firn_line_identity(const char *const *typed);

/* Completes the settings of a job that continues from the checkpoint at `path`, and borrows that
 * and the stored texts. A typed option replaces the stored one, or is an error if it cannot take
 * effect any more. With same_line the checkpoint came from this very line, which is then not
 * applied a second time. */
FIRN_NODISCARD firn_status firn_settings_continue(const char *path,
                                                  const firn_stored_options *stored, bool same_line,
                                                  firn_settings *settings, firn_error *err);

/* The name of a stored option that firn cannot run and that `forgotten`, which is the value of
 * --forget or NULL, does not name; or NULL. */
const char *firn_stored_unsupported(const firn_stored_options *stored, const char *forgotten);

#endif
