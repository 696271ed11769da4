firn_library(io
    SOURCES file_pool.c host_memory.c image_cache.c image_check.c image_scratch.c images.c
            key_set.c mrc.c mrc_header.c particle_halves.c particle_layout.c particle_names.c particle_optics.c
            particles.c pixels.c recentring.c stack.c stack_set.c
            particle_copies.c particle_picks.c particle_ctfs.c particle_poses.c
            image_file.c mrc_origin.c mrc_write.c png.c tiff.c tiff_write.c
            contrast.c image_background.c
    USES firn_base firn_optics firn_star PNG::PNG TIFF::TIFF)
