firn_library(backend SOURCES bands.c plane.c several.c several_batch.c USES firn_base)
