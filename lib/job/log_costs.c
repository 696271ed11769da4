/* The lines of the log that give time and work. */
#include "job/log.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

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
            firn_text_printf(&times, " %s=%.3f", firn_cost_name(cost), work->seconds);
        append_counters(&counters, firn_cost_name(cost), work);
    }
    if (ledger->recent.search_setup_s > 0)
        firn_text_printf(&counters, " search_setup.seconds=%.3g", ledger->recent.search_setup_s);
    firn_log_line(" Time %d: all=%.3f%s", iteration, firn_costs_foreground(&ledger->recent).seconds,
                  firn_text_string(&times));
    if (counters.length > 0)
        firn_log_line(" Work %d:%s", iteration, firn_text_string(&counters));
    firn_text_free(&times);
    firn_text_free(&counters);
    firn_ledger_settle(ledger);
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
    firn_ledger_settle(ledger);
    const firn_costs *total = &ledger->total;
    firn_work all = firn_costs_foreground(total);
    firn_log_line("\n       %-16s %10s %7s %10s %10s %10s %10s", "stage", "seconds", "share",
                  "products", "fetched", "scattered", "bytes");
    for (int cost = 0; cost < FIRN_COST_COUNT; cost++) {
        if (cost == FIRN_COST_WRITE_BACKGROUND)
            log_total("all", all, all.seconds);
        log_total(firn_cost_name(cost), total->of[cost], all.seconds);
    }
    firn_log_line(" Peak host memory= %s", firn_describe_bytes(firn_peak_memory_bytes()).text);
}
