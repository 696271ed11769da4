/* Keeps a refinement's report.html up to date, on a thread of its own.
 *
 * The page is refreshed only as often as half a percent of the job's time pays for, and always at
 * the end. Nothing here can fail a job: a fault is one warning. For the leader only. Every call
 * accepts a page that is NULL. */
#ifndef FIRN_JOB_OUTPUT_LIVE_PAGE_H
#define FIRN_JOB_OUTPUT_LIVE_PAGE_H

#include "engine/ledger.h"
#include "job/settings/settings.h"

typedef struct firn_live_page firn_live_page;

/* Borrows the settings until closed. NULL for a dry run, or if memory is short. */
firn_live_page *firn_live_page_open(const firn_settings *settings);

/* Copies the times, for the next refresh. */
void firn_live_page_note_costs(firn_live_page *page, const firn_ledger *ledger);

/* For the thread that writes the outputs. The first returns at once, and borrows the model and its
 * maps until the second returns. */
void firn_live_page_show(firn_live_page *page, const firn_model *model);
void firn_live_page_wait(firn_live_page *page);

/* Writes the last page and frees it. No set of outputs may be under way. */
void firn_live_page_close(firn_live_page *page, const firn_ledger *ledger, firn_status outcome,
                          const firn_error *cause);

#endif
