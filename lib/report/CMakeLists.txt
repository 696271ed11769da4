firn_library(plot
    SOURCES canvas_print.c canvas_svg.c chart.c chart_axis.c chart_files.c markup.c ramp.c
    USES firn_base)
firn_library(report
    SOURCES
        folder.c folder_logs.c folder_refinement.c folder_sets.c job.c miniature.c page.c
        page_charts.c page_classes.c page_parts.c page_postprocess.c page_progress.c page_style.c
        pictures.c pictures_local.c postprocess.c views.c
    USES firn_plot firn_geometry firn_io firn_star)
