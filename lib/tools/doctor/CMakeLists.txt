firn_library(doctor USES firn_gpu firn_program)
