/* The ledger of time and work, and its lines in the log. */
#include "job/log.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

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

static void add_work(firn_work *sum, firn_work work)
{
    sum->seconds += work.seconds;
    sum->products += work.products;
    sum->pixels_fetched += work.pixels_fetched;
    sum->pixels_scattered += work.pixels_scattered;
    sum->bytes += work.bytes;
}

void firn_ledger_add(firn_ledger *ledger, firn_cost cost, firn_work work)
{
    add_work(&ledger->recent.of[cost], work);
}

void firn_ledger_charge(firn_ledger *ledger, firn_cost cost, double *since)
{
    ledger->recent.of[cost].seconds += firn_clock_lap(since);
}

static void settle(firn_ledger *ledger)
{
    for (int cost = 0; cost < FIRN_COST_COUNT; cost++)
        add_work(&ledger->total.of[cost], ledger->recent.of[cost]);
    ledger->recent = (firn_costs){0};
}

/* All that the job waited for. */
static firn_work foreground(const firn_costs *costs)
{
    firn_work sum = {0};
    for (int cost = 0; cost < FIRN_COST_WRITE_BACKGROUND; cost++)
        add_work(&sum, costs->of[cost]);
    return sum;
}

static void append_counters(firn_text *line, const char *stage, const firn_work *work)
{
    const char *const names[] = {"products", "fetched", "scattered", "bytes"};
    const double values[] = {work->products, work->pixels_fetched, work->pixels_scattered,
                             work->bytes};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
        if (values[i] > 0)
            firn_text_printf(line, " %s.%s=%.3g", stage, names[i], values[i]);
}

void firn_refine_log_costs(firn_ledger *ledger, int iteration)
{
    firn_text times = {0}, counters = {0};
    for (int cost = 0; cost < FIRN_COST_COUNT; cost++) {
        const firn_work *work = &ledger->recent.of[cost];
        if (work->seconds > 0)
            firn_text_printf(&times, " %s=%.3f", cost_names[cost], work->seconds);
        append_counters(&counters, cost_names[cost], work);
    }
    firn_log_line(" Time %d: all=%.3f%s", iteration, foreground(&ledger->recent).seconds,
                  firn_text_string(&times));
    if (counters.length > 0)
        firn_log_line(" Work %d:%s", iteration, firn_text_string(&counters));
    firn_text_free(&times);
    firn_text_free(&counters);
    settle(ledger);
}

static void log_total(const char *name, firn_work work, double all_seconds)
{
    firn_log_line(" Total %-16s %10.3f %6.1f%% %10.3g %10.3g %10.3g %10.3g", name, work.seconds,
                  all_seconds > 0 ? 100 * work.seconds / all_seconds : 0, work.products,
                  work.pixels_fetched, work.pixels_scattered, work.bytes);
}

double firn_peak_memory_bytes(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? 1024.0 * (double)usage.ru_maxrss : 0;
}

void firn_refine_log_totals(firn_ledger *ledger)
{
    settle(ledger);
    const firn_costs *total = &ledger->total;
    firn_work all = foreground(total);
    firn_log_line("\n       %-16s %10s %7s %10s %10s %10s %10s", "stage", "seconds", "share",
                  "products", "fetched", "scattered", "bytes");
    for (int cost = 0; cost < FIRN_COST_COUNT; cost++) {
        if (cost == FIRN_COST_WRITE_BACKGROUND)
            log_total("all", all, all.seconds);
        log_total(cost_names[cost], total->of[cost], all.seconds);
    }
    firn_log_line(" Peak host memory= %s", firn_describe_bytes(firn_peak_memory_bytes()).text);
}
