firn_library(engine USES firn_job firn_parallel firn_volume)
