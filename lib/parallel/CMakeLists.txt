firn_library(parallel USES firn_backend firn_engine firn_geometry firn_io)
