firn_library(extract
    SOURCES coordinates.c cutter.c extract.c filaments.c finisher.c join.c micrographs.c operate.c
            picks.c plan.c settings.c
    USES firn_images)
