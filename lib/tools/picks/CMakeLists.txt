firn_library(picks USES firn_extract firn_reconstruct)
