firn_library(simulate
    SOURCES atoms.c atoms_read.c camera.c lobes.c options.c simulate.c specimen.c spectrum.c truth.c
    USES firn_base firn_geometry firn_helix firn_io firn_maps firn_optics firn_star
         PkgConfig::FFTW)
