/* Independent pieces of work that may fail, on several threads. */
#ifndef FIRN_TOOLS_COMMON_TASKS_H
#define FIRN_TOOLS_COMMON_TASKS_H

#include <stdint.h>

#include "base/error.h"

/* `thread` is below the thread count, and serves to find scratch space. */
typedef firn_status firn_task(void *context, int64_t index, int thread, firn_error *err);

/* Does the tasks 0 ... count - 1, and starts none beyond one that has failed. Of several failures,
 * the first task's is reported. A lone task may use the caller's OpenMP threads itself. */
FIRN_NODISCARD firn_status firn_tasks_run(int64_t count, int thread_count, firn_task *task,
                                          void *context, firn_error *err);

#endif
