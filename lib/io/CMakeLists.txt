firn_library(io USES firn_optics firn_star PNG::PNG TIFF::TIFF)
