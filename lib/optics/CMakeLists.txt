firn_library(optics USES firn_base)
