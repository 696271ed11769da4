firn_library(star USES firn_base)
