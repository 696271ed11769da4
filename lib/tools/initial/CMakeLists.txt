firn_library(initial USES firn_align firn_picks firn_refine firn_select firn_steps)
