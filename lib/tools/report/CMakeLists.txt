firn_library(report_tool USES firn_program firn_report)
