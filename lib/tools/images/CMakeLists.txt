firn_library(images USES firn_program firn_volume)
