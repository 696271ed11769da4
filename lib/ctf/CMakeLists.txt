firn_library(ctf
    SOURCES aberrations.c calibration.c curve.c descent.c envelope.c fit.c group_review.c groups.c
            linear.c magnification.c micrograph.c micrograph_review.c observer.c pictures.c
            plots.c postprocessed.c shrinkage.c study.c values.c
    USES firn_cpu firn_geometry firn_io firn_maps firn_optics firn_plot)
