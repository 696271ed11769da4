firn_library(backend SOURCES plane.c several.c several_batch.c USES firn_base)
