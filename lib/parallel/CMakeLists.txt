firn_library(parallel USES firn_backend firn_geometry firn_io)
