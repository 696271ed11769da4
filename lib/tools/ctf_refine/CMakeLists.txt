firn_library(ctf_refine USES firn_job firn_program)
