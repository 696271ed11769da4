/* Measuring and passing time. */
#ifndef FIRN_BASE_CLOCK_H
#define FIRN_BASE_CLOCK_H

#ifdef __cplusplus
extern "C" {
#endif

/* Seconds on a clock that never runs backwards. Only differences have a meaning. */
double firn_clock_seconds(void);

/* The seconds since *mark, which is then set to now: times one stage after another. */
double firn_clock_lap(double *mark);

/* Sleeps without using the processor. A signal may end the sleep early. */
void firn_sleep(double seconds);

#ifdef __cplusplus
}
#endif

#endif
