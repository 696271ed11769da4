firn_library(program SOURCES handover.c outcome.c program.c team_check.c USES firn_parallel)

# Each program links one of these.
add_library(firn_team_alone OBJECT team_alone.c)
if(MPI_C_FOUND)
    add_library(firn_team_mpi OBJECT team_mpi.c)
    target_link_libraries(firn_team_mpi PUBLIC firn_mpi)
endif()
