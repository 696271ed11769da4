firn_library(simulate
    SOURCES atoms.c atoms_read.c belt.c camera.c lobes.c micrographs.c options.c simulate.c
            specimen.c spectrum.c truth.c
    USES firn_base firn_geometry firn_helix firn_io firn_maps firn_optics firn_refine firn_star
         PkgConfig::FFTW)
