firn_library(ranks USES firn_job firn_cpu firn_gpu firn_program)
