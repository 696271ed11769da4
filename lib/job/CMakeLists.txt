firn_library(job USES firn_methods firn_report)
