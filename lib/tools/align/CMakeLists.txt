firn_library(align USES firn_postprocess)
