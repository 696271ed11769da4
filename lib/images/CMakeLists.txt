firn_library(images SOURCES frame.c transform.c USES firn_refine)
