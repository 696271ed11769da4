firn_library(backend SOURCES plane.c USES firn_base)
