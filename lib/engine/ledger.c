#include "engine/ledger.h"

#include "base/clock.h"

static const char *const cost_names[FIRN_COST_COUNT] = {
    [FIRN_COST_START] = "start",
    [FIRN_COST_READ] = "read",
    [FIRN_COST_REFERENCES] = "references",
    [FIRN_COST_ACCURACY] = "accuracy",
    [FIRN_COST_BACKEND + FIRN_STAGE_IMAGE_WAIT] = "image_wait",
    [FIRN_COST_BACKEND + FIRN_STAGE_PREPARE] = "prepare",
    [FIRN_COST_BACKEND + FIRN_STAGE_COARSE] = "coarse",
    [FIRN_COST_BACKEND + FIRN_STAGE_FINE] = "fine",
    [FIRN_COST_BACKEND + FIRN_STAGE_BACKPROJECT] = "backproject",
    [FIRN_COST_EXPECT_OTHER] = "expect_other",
    [FIRN_COST_EXCHANGE] = "exchange",
    [FIRN_COST_MAXIMISE] = "maximise",
    [FIRN_COST_WRITE_WAIT] = "write_wait",
    [FIRN_COST_WRITE_BACKGROUND] = "write_background",
};

const char *firn_cost_name(firn_cost cost)
{
    return cost_names[cost];
}

void firn_ledger_add(firn_ledger *ledger, firn_cost cost, firn_work work)
{
    firn_work_add(&ledger->recent.of[cost], work, 1);
}

void firn_ledger_charge(firn_ledger *ledger, firn_cost cost, double *since)
{
    ledger->recent.of[cost].seconds += firn_clock_lap(since);
}

void firn_ledger_settle(firn_ledger *ledger)
{
    for (int cost = 0; cost < FIRN_COST_COUNT; cost++)
        firn_work_add(&ledger->total.of[cost], ledger->recent.of[cost], 1);
    ledger->recent = (firn_costs){0};
}

firn_work firn_costs_foreground(const firn_costs *costs)
{
    firn_work sum = {0};
    for (int cost = 0; cost < FIRN_COST_WRITE_BACKGROUND; cost++)
        firn_work_add(&sum, costs->of[cost], 1);
    return sum;
}
