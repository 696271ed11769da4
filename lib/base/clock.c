#include "base/clock.h"

#include <time.h>

double firn_clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double firn_clock_lap(double *mark)
{
    double start = *mark;
    *mark = firn_clock_seconds();
    return *mark - start;
}

void firn_sleep(double seconds)
{
    time_t whole = (time_t)seconds;
    struct timespec span = {.tv_sec = whole, .tv_nsec = (long)(1e9 * (seconds - (double)whole))};
    nanosleep(&span, NULL);
}
