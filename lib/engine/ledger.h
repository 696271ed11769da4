/* The account of where the time and the work of a refinement go. */
#ifndef FIRN_ENGINE_LEDGER_H
#define FIRN_ENGINE_LEDGER_H

#include "backend/backend.h"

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
    FIRN_COST_WRITE_WAIT,       /* waiting for the files of earlier iterations */
    FIRN_COST_WRITE_BACKGROUND, /* writing them, on another thread */
    FIRN_COST_COUNT,
} firn_cost;

/* As the log prints it. */
const char *firn_cost_name(firn_cost cost);

/* With several workers, a backend stage has their mean seconds and their summed counters. */
typedef struct {
    firn_work of[FIRN_COST_COUNT];
    double
        search_setup_s; /* the part of expectation that a worker has for any number of particles */
} firn_costs;

/* Starts as {0}. The loop adds to `recent`, which firn_ledger_settle moves to `total`. */
typedef struct {
    firn_costs recent, total;
} firn_ledger;

/* Adds the seconds since *since to a cost, and sets *since to now, by firn_clock_seconds(). */
void firn_ledger_charge(firn_ledger *ledger, firn_cost cost, double *since);

void firn_ledger_add(firn_ledger *ledger, firn_cost cost, firn_work work);

void firn_ledger_settle(firn_ledger *ledger);

/* All that the job waited for. */
firn_work firn_costs_foreground(const firn_costs *costs);

#endif
