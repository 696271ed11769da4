firn_library(maps SOURCES centre.c correlation.c fourier.c mask.c resample.c solvent.c
    USES firn_base firn_cpu PkgConfig::FFTW)
