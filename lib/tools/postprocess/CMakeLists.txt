firn_library(postprocess USES firn_job)
