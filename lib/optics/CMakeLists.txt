firn_library(optics SOURCES optics.c USES firn_base)
