/* What the user has left to an automatic classification. */
#ifndef FIRN_METHODS_STATES_OPTIONS_H
#define FIRN_METHODS_STATES_OPTIONS_H

#include <stdbool.h>

typedef struct {
    int most_classes;                     /* junk included; 0 for as many as it can handle */
    bool chooses_angles, chooses_offsets; /* their steps were not given */
} firn_auto_classify_options;

#endif
