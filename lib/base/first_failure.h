/* The outcome of items of work that threads share: of several failures, that of the lowest item. */
#ifndef FIRN_BASE_FIRST_FAILURE_H
#define FIRN_BASE_FIRST_FAILURE_H

#include <stdint.h>

#include "base/error.h"

/* Start from {.err = err}. Any thread may read the status and the item, so as to stop early. */
typedef struct {
    firn_error *err;
    _Atomic firn_status status;
    _Atomic int64_t item; /* that failed */
} firn_first_failure;

/* Takes the outcome of an item, with the thread's own message. Any thread may call it. */
static inline void firn_first_failure_note(firn_first_failure *first, int64_t item,
                                           firn_status status, const firn_error *own)
{
    if (status == FIRN_OK)
        return;
#pragma omp critical(firn_first_failure)
    if (first->status == FIRN_OK || item < first->item) {
        *first->err = *own;
        first->item = item;
        first->status = status;
    }
}

#endif
