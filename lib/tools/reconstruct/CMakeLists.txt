firn_library(reconstruct USES firn_images firn_job firn_ranks)
