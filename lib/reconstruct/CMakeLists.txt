firn_library(reconstruct
    SOURCES
        bench.c direct_insertion.c ewald.c feeder.c project.c project_noise.c project_views.c
        reconstruct.c reconstruct_input.c revert.c search_insertion.c stack_feeder.c subtract.c
        subtract_model.c displacement.c views.c
    USES firn_cpu firn_refine)
