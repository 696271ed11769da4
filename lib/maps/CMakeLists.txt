firn_library(maps SOURCES fourier.c mask.c resample.c USES firn_base PkgConfig::FFTW)
