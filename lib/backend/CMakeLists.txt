firn_library(backend USES firn_volume)
