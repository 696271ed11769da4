/* Colours for a quantity. */
#ifndef FIRN_REPORT_PLOT_RAMP_H
#define FIRN_REPORT_PLOT_RAMP_H

#include <stdint.h>

typedef enum {
    FIRN_RAMP_DARK_LIGHT, /* blue, green, yellow, with evenly rising lightness */
    FIRN_RAMP_BLUE_RED,
} firn_ramp;

enum { FIRN_RAMP_STOPS = 5 }; /* evenly spaced, with straight lines between them */

/* A shade beyond 0 or 1 has the colour of that end. */
uint32_t firn_ramp_rgb(firn_ramp ramp, double shade);

#endif
