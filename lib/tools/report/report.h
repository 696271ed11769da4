/* The page of a job, from its files. */
#ifndef FIRN_TOOLS_REPORT_REPORT_H
#define FIRN_TOOLS_REPORT_REPORT_H

#include "tools/program/program.h"

typedef struct {
    firn_common_args common;
    const char *job_path, *page_path;
    bool overview;
} firn_report_args;

extern const firn_program firn_report_program;

#endif
