firn_library(steps USES firn_program firn_report)
