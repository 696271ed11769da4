firn_library(helix
    SOURCES candidates.c fourier.c helix.c offsets.c orbits.c refresh.c search.c segments.c slab.c
            symmetrise.c
    USES firn_base firn_geometry firn_io)
