firn_library(cryosparc SOURCES cryosparc.c cryosparc_poses.c dataset.c npy.c USES firn_geometry firn_io firn_star)
firn_library(tables
    SOURCES columns.c combine.c halves.c histogram.c neighbours.c outliers.c output.c poses.c rows.c sheet.c
            split.c
    USES firn_cryosparc firn_plot firn_refine)
