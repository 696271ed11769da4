firn_library(simulate USES firn_methods)
