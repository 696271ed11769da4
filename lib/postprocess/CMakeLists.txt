firn_library(postprocess
    SOURCES align_symmetry.c axes.c files.c likeness.c mask_create.c
    USES firn_maps firn_refine)
