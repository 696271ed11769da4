if(NOT TARGET firn_mpi)
    return()
endif()

# Without a launcher the team is this process alone.
firn_test(team SOURCES test_team.c USES firn_mpi)

# A failed assertion aborts its rank, so that the others do not wait for it.
function(firn_mpi_test name rank_count)
    add_test(NAME mpi/${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${rank_count}
        $<TARGET_FILE:test_mpi_team> ${ARGN})
    set(environment CMOCKA_TEST_ABORT=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
        OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)
    set_tests_properties(mpi/${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 120)
endfunction()

foreach(rank_count 1 2 3 4)
    firn_mpi_test(team_of_${rank_count} ${rank_count})
endforeach()

firn_mpi_test(unequal_sizes 2 unequal)
set_tests_properties(mpi/unequal_sizes PROPERTIES
    PASS_REGULAR_EXPRESSION "broken: rank [01] on .*a broadcast: 10 and 11 bytes")
