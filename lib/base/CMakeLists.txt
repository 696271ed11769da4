firn_library(base SOURCES error.c)
