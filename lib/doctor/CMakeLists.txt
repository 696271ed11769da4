firn_library(doctor SOURCES launch.c quick.c transfers.c versions.c USES firn_refine)
