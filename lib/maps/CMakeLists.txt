firn_library(maps
    SOURCES centre.c correlation.c distance.c envelope.c filter.c fourier.c local_filter.c
            map_file.c mask.c mask_file.c phases.c resample.c rotate.c solvent.c sphere.c
            sphere_correlate.c sphere_filter.c
    USES firn_backend firn_base firn_cpu firn_geometry firn_io PkgConfig::FFTW)
