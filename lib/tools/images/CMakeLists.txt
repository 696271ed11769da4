firn_library(images USES firn_volume)
