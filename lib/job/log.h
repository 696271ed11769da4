/* What a refinement says on standard output: RELION's familiar lines, and where the time goes.
 *
 * For the leader only. The lines that start with " Time", " Work" and " Total" are meant for
 * programs too:
 *
 *      Time 3: all=0.214 references=0.008 coarse=0.031 ...
 *      Work 3: coarse.products=4.1e+12 fine.fetched=2.2e+09 ...
 *      Total coarse   0.372   8.1%   4.9e+13   3.1e+08   0   2.4e+10
 *
 * The first two name an iteration, 0 for the start, and leave out what is zero. The third has a
 * stage's seconds, share of the time, products, pixels fetched, pixels scattered and bytes. */
#ifndef FIRN_JOB_LOG_H
#define FIRN_JOB_LOG_H

#include "engine/iteration.h"
#include "job/settings/settings.h"

/* Once the starting model exists: particles, groups, box, seed. */
void firn_refine_log_start(const firn_settings *settings, const firn_model *model);

/* Before expectation, once the iteration is planned. */
void firn_refine_log_expectation(const firn_settings *settings, const firn_model *model,
                                 const firn_iteration *step);

/* After maximisation: resolution, changes and class shares. */
void firn_refine_log_maximisation(const firn_settings *settings, const firn_model *model);

/* Prints the recent costs as those of this iteration, 0 for the start, and adds them to the total.
 */
void firn_refine_log_costs(firn_ledger *ledger, int iteration);

/* Prints the table of totals, recent costs included, and the peak host memory. */
void firn_refine_log_totals(firn_ledger *ledger);

/* The most memory that this process has held. */
double firn_peak_memory_bytes(void);

/* After the last wait for output. Says what was written, or which criterion kept an auto-refinement
 * from converging; then prints the totals. */
void firn_refine_log_end(const firn_settings *settings, const firn_model *model,
                         firn_ledger *ledger);

#endif
