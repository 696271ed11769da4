if(MPI_C_FOUND)
    firn_library(mpi SOURCES hosts.c library.c mpi_team.c route.c shared_file.c signs.c waiting.c
        watch.c USES firn_doctor firn_refine)
    target_link_libraries(firn_mpi PRIVATE MPI::MPI_C)
else()
    message(STATUS "MPI is off or was not found: firn_refine_mpi is left out")
endif()
