firn_library(postprocess
    SOURCES align_symmetry.c axes.c curves.c files.c global.c job.c likeness.c local.c
            mask_create.c mtf.c plots.c postprocess.c scramble.c sharpen.c
    USES firn_images firn_maps firn_plot firn_refine firn_report)
