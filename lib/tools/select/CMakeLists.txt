firn_library(select USES firn_job firn_tables firn_volume)
