firn_library(report USES firn_geometry firn_io)
