firn_library(select USES firn_tables firn_volume)
