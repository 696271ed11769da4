firn_library(plot SOURCES canvas_print.c canvas_svg.c chart.c chart_axis.c chart_files.c markup.c
    USES firn_base)
