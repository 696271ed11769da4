firn_library(fourier USES firn_base PkgConfig::FFTW)
