#include "apps/outcome.h"

#include <stdio.h>

#include "base/log.h"
#include "base/pipeline.h"

void firn_outcome_print_failure(firn_status status, const firn_error *err)
{
    fflush(stdout);
    fprintf(stderr, "%s: %s\n", status == FIRN_ABORTED ? "ABORTED" : "ERROR", err->message);
}

firn_status firn_outcome_report(firn_status status, const firn_error *err)
{
    if (status != FIRN_OK)
        firn_outcome_print_failure(status, err);
    firn_error marker_err;
    firn_status marked = firn_pipeline_write_marker(status, &marker_err);
    if (marked == FIRN_OK)
        return status;
    if (status != FIRN_OK) {
        firn_log_warning("%s", marker_err.message);
        return status;
    }
    firn_outcome_print_failure(marked, &marker_err);
    return marked;
}
