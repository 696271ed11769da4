firn_library(auto USES firn_initial firn_postprocess firn_select)
