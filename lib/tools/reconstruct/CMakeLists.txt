firn_library(reconstruct USES firn_images firn_ranks)
