#include "tools/common/tasks.h"

#include <omp.h>

firn_status firn_tasks_run(int64_t count, int thread_count, firn_task *task, void *context,
                           firn_error *err)
{
    firn_status outcome = FIRN_OK;
    _Atomic int64_t failed_at = count;
#pragma omp parallel for schedule(dynamic) num_threads(thread_count) if (count > 1)
    for (int64_t i = 0; i < count; i++) {
        firn_error own;
        firn_status status = i < failed_at ? task(context, i, omp_get_thread_num(), &own) : FIRN_OK;
        if (status == FIRN_OK)
            continue;
#pragma omp critical(firn_task_failure)
        if (i < failed_at) {
            failed_at = i;
            outcome = status;
            *err = own;
        }
    }
    return outcome;
}
