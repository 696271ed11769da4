firn_library(tables USES firn_report)
