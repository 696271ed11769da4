firn_library(reconstruct USES firn_job)
