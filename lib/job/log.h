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

#include "backend/backend.h"
#include "engine/model.h"
#include "job/settings/settings.h"

/* What a job spends its time on. Those before FIRN_COST_WRITE_BACKGROUND do not overlap. */
typedef enum {
    FIRN_COST_START,      /* tables, references, waiting for the device */
    FIRN_COST_READ,       /* the first reading of the images, and their noise spectra */
    FIRN_COST_REFERENCES, /* sending and transforming them */
    FIRN_COST_ACCURACY,   /* its estimate, and the new sampling */
    FIRN_COST_BACKEND,    /* the first of the backend's stages: add a firn_stage */
    FIRN_COST_EXPECT_OTHER = FIRN_COST_BACKEND + FIRN_STAGE_COUNT, /* the rest of expectation */
    FIRN_COST_EXCHANGE,                                            /* of sums between ranks */
    FIRN_COST_MAXIMISE,
    FIRN_COST_WRITE_WAIT,       /* in firn_output_submit and firn_output_wait */
    FIRN_COST_WRITE_BACKGROUND, /* from firn_output_take_work */
    FIRN_COST_COUNT,
} firn_cost;

/* As in the lines above. */
const char *firn_cost_name(firn_cost cost);

/* With several workers, a backend stage has their mean seconds and their summed counters. */
typedef struct {
    firn_work of[FIRN_COST_COUNT];
} firn_costs;

/* Starts as {0}. The loop adds to `recent`, which firn_refine_log_costs moves to `total`. */
typedef struct {
    firn_costs recent, total;
} firn_ledger;

/* Adds the seconds since *since to a cost, and sets *since to now, by firn_clock_seconds(). */
void firn_ledger_charge(firn_ledger *ledger, firn_cost cost, double *since);

void firn_ledger_add(firn_ledger *ledger, firn_cost cost, firn_work work);

/* Once the starting model exists: particles, groups, box, seed. */
void firn_refine_log_start(const firn_settings *settings, const firn_model *model);

/* Before expectation, once the iteration's number, sizes, accuracies, sampling, directions and
 * convergence are in the model. shift_count is that of the coarse grid. */
void firn_refine_log_expectation(const firn_settings *settings, const firn_model *model,
                                 int shift_count);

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
