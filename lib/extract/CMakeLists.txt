firn_library(extract
    SOURCES coordinates.c cutter.c extract.c filaments.c finisher.c join.c micrographs.c
            old_particles.c operate.c pick_cells.c pick_text.c picks.c plan.c settings.c stamp.c
    USES firn_images)
