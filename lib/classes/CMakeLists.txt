firn_library(classes SOURCES average.c blobs.c descent.c padded.c
    USES firn_base firn_cpu PkgConfig::FFTW)
