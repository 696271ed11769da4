firn_library(postprocess USES firn_images firn_report)
