/* Combinations of options that a program refuses. */
#ifndef FIRN_APPS_RULES_H
#define FIRN_APPS_RULES_H

#include <stdbool.h>

#include "base/error.h"

typedef struct {
    bool broken;
    const char *message;
} firn_rule;

/* Fails with the message of the first broken rule. The list ends with {0}. */
FIRN_NODISCARD static inline firn_status firn_rules_check(const firn_rule *rules, firn_error *err)
{
    for (; rules->message; rules++)
        if (rules->broken)
            return firn_fail(err, FIRN_BAD_INPUT, "%s", rules->message);
    return FIRN_OK;
}

#endif
