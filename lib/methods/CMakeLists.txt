firn_library(methods USES firn_engine)
