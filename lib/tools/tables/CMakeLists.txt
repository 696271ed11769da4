firn_library(tables USES firn_program firn_report)
