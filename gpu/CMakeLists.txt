firn_library(gpu SOURCES absent.c USES firn_backend)
