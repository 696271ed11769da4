firn_library(engine USES firn_cpu firn_job firn_parallel firn_volume)
