/* What a refinement says on standard output: RELION's familiar lines, and where the time goes.
 *
 * For the leader only. The lines that start with " Stage" and " Total" are meant for programs too:
 * docs/options.md gives their form. */
#ifndef FIRN_REFINE_LOG_H
#define FIRN_REFINE_LOG_H

#include "backend/backend.h"
#include "refine/model.h"
#include "refine/settings.h"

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

/* After maximisation: resolution, changes and class shares; the final resolution once converged. */
void firn_refine_log_maximisation(const firn_settings *settings, const firn_model *model);

/* Prints the recent costs as those of this iteration, 0 for the start, and adds them to the total. */
void firn_refine_log_costs(firn_ledger *ledger, int iteration);

/* After the last wait for output. Says what was written, or which criterion kept an auto-refinement
 * from converging; then prints the totals, recent costs included, and the peak host memory. */
void firn_refine_log_end(const firn_settings *settings, const firn_model *model,
                         firn_ledger *ledger);

#endif
