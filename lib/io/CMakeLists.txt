firn_library(io USES firn_fourier firn_geometry firn_optics firn_star PNG::PNG TIFF::TIFF)
