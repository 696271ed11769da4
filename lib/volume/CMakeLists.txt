firn_library(volume USES firn_fourier firn_geometry firn_io)
