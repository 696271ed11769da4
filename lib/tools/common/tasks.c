#include "tools/common/tasks.h"

#include <omp.h>

#include "base/first_failure.h"

firn_status firn_tasks_run(int64_t count, int thread_count, firn_task *task, void *context,
                           firn_error *err)
{
    firn_first_failure failure = {.err = err};
#pragma omp parallel for schedule(dynamic) num_threads(thread_count) if (count > 1)
    for (int64_t i = 0; i < count; i++) {
        firn_error own;
        if (failure.status == FIRN_OK || i < failure.item)
            firn_first_failure_note(&failure, i, task(context, i, omp_get_thread_num(), &own),
                                    &own);
    }
    return failure.status;
}
