firn_library(geometry
    SOURCES directions.c grid.c healpix.c neighbourhood.c rotation.c symmetry.c
    USES firn_base)
