firn_library(images
    SOURCES density.c edit.c edit_fourier.c frame.c handler.c listing.c measure.c names.c output.c
            routing.c transform.c
    USES firn_refine)
