/* An option as every kind of help page shows it. */
#ifndef FIRN_BASE_OPTIONS_ENTRY_H
#define FIRN_BASE_OPTIONS_ENTRY_H

#include "base/options.h"

enum { FIRN_ENTRY_CAPACITY = 2048 };

/* All plain text. */
typedef struct {
    char usage[256]; /* "--limit <angstrom>" */
    char meaning[FIRN_ENTRY_CAPACITY];
    const char *usual; /* the default; may be NULL */
} firn_option_entry;

void firn_option_describe(const firn_option *option, firn_option_entry *out);

#endif
