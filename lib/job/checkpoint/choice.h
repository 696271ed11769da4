/* --continue and --resume: which checkpoint a job goes on from, and with which options. */
#ifndef FIRN_JOB_CHECKPOINT_CHOICE_H
#define FIRN_JOB_CHECKPOINT_CHOICE_H

#include "job/checkpoint/checkpoint.h"
#include "parallel/team.h"

/* Collective. The leader chooses and verifies the checkpoint, every rank loads it, and the settings
 * are completed from it. *out is NULL for a job that starts afresh; the settings borrow it, and the
 * caller frees it, also after a failure. *finished says that --resume found nothing left to do. */
FIRN_NODISCARD firn_status firn_checkpoint_take_up(firn_team *team, firn_settings *settings,
                                                   firn_checkpoint **out, bool *finished,
                                                   firn_error *err);

#endif
