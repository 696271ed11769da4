firn_library(doctor USES firn_parallel)
