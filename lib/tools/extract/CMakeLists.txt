firn_library(extract USES firn_images)
