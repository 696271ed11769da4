firn_library(geometry USES firn_base)
