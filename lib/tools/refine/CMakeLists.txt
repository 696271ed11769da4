firn_library(refine USES firn_ranks)
