firn_library(volume USES firn_backend firn_cpu firn_geometry firn_io PkgConfig::FFTW)
