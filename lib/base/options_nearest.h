/* The option that a user most likely meant. Private to the options. */
#ifndef FIRN_BASE_OPTIONS_NEAREST_H
#define FIRN_BASE_OPTIONS_NEAREST_H

#include "base/options.h"

/* A name that differs from `typed` by a slip of the keyboard, or the only one that starts with it,
 * in whole words. Otherwise NULL: a user who follows a far-fetched suggestion runs another job. */
const char *firn_option_nearest(const firn_option *options, const char *typed);

#endif
