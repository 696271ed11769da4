set(FIRN_CPU_VOLUME_SOURCES
    volumes.c volume_maps.c volume_spectra.c volume_symmetry.c volume_transform.c
    volume_weights.c)
