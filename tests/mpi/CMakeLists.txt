firn_test(pieces SOURCES test_pieces.c)
firn_test(versions SOURCES test_versions.c USES firn_doctor)
if(NOT TARGET firn_mpi)
    return()
endif()

# Only these copies of the programs obey FIRN_MPI_FAULT. They are never installed.
add_library(faulty_team OBJECT faulty_team.c)
target_link_libraries(faulty_team PUBLIC firn_mpi)
target_link_options(faulty_team INTERFACE LINKER:--wrap=firn_mpi_open,--wrap=firn_shared_file_map)
add_executable(faulty_firn_refine_mpi $<TARGET_OBJECTS:firn_team_mpi>)
target_link_libraries(faulty_firn_refine_mpi PRIVATE faulty_team firn_refine_main)
add_executable(faulty_firn_doctor $<TARGET_OBJECTS:firn_doctor_program>)
target_link_libraries(faulty_firn_doctor
    PRIVATE faulty_team $<TARGET_PROPERTY:firn_doctor_program,LINK_LIBRARIES>)

# And these see the cards of FIRN_PRETEND.
add_library(pretended_gpus OBJECT ../faults/pretended_gpus.c)
target_link_libraries(pretended_gpus PUBLIC firn_cpu)
add_executable(pretending_firn_refine_mpi $<TARGET_OBJECTS:firn_team_mpi>)
target_link_libraries(pretending_firn_refine_mpi PRIVATE pretended_gpus firn_refine_main firn_mpi)
add_executable(pretending_firn_doctor $<TARGET_OBJECTS:firn_doctor_program>)
target_link_libraries(pretending_firn_doctor
    PRIVATE pretended_gpus $<TARGET_PROPERTY:firn_doctor_program,LINK_LIBRARIES>)

# Without a launcher the team is this process alone.
firn_test(team SOURCES test_team.c USES faulty_team)
add_executable(test_mpi_faults test_faults.c)
target_link_libraries(test_mpi_faults PRIVATE firn_mpi)
add_executable(test_mpi_threads test_threads.c)
target_link_libraries(test_mpi_threads PRIVATE firn_mpi)
target_link_options(test_mpi_threads PRIVATE
    LINKER:--wrap=MPI_Init_thread,--wrap=MPI_Get_library_version)

# A failed assertion aborts its rank, so that the others do not wait for it.
function(firn_mpi_test name rank_count program)
    add_test(NAME mpi/${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${rank_count}
        $<TARGET_FILE:test_mpi_${program}> ${ARGN})
    set(environment CMOCKA_TEST_ABORT=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
        OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)
    set_tests_properties(mpi/${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 120)
endfunction()

foreach(rank_count 1 2 3 4)
    firn_mpi_test(team_of_${rank_count} ${rank_count} team)
endforeach()
firn_mpi_test(team_without_shared_memory 3 team)
set_property(TEST mpi/team_without_shared_memory APPEND PROPERTY ENVIRONMENT FIRN_MPI_FAULT=unshared)
firn_mpi_test(team_on_4_hosts 6 team)
set_property(TEST mpi/team_on_4_hosts APPEND PROPERTY ENVIRONMENT FIRN_EXCHANGE=hosts=4)
firn_mpi_test(threads_of_old_open_mpi 1 threads "Open MPI v4.1.6" multiple)
firn_mpi_test(threads_of_new_open_mpi 1 threads "Open MPI v5.0.4" serialized)

# The fault must give this message, and no second one.
function(firn_mpi_fault fault message)
    firn_mpi_test(fault_${fault} 3 faults ${fault})
    set(any "(finished|broken:|aborted:)")
    set_tests_properties(mpi/fault_${fault} PROPERTIES
        PASS_REGULAR_EXPRESSION "${message}" FAIL_REGULAR_EXPRESSION "${any}.*${any}")
endfunction()

firn_mpi_fault(slow "finished")
firn_mpi_fault(dead "broken: the trial: rank 2 on [^ ]+ has died")
firn_mpi_fault(frozen "broken: the trial: rank 2 on [^ ]+ has not responded")
firn_mpi_fault(leader "broken: the trial: rank 0 on [^ ]+ has not responded")
firn_mpi_fault(stalled "broken: the trial: rank 2 on [^ ]+ has done no work")
firn_mpi_fault(spinning "broken: the trial: rank 2 on [^ ]+ has done no work")
firn_mpi_fault(midway "broken: the trial: rank 2 on [^ ]+ has not responded")
set_property(TEST mpi/fault_midway APPEND PROPERTY ENVIRONMENT FIRN_EXCHANGE=hosts=2)
firn_mpi_fault(deaf "aborted: the trial: stopped by SIGTERM")
firn_mpi_fault(size "broken: .*a broadcast: 10 bytes for rank 0 on [^ ]+ and 11 for rank 2")
firn_mpi_fault(step "broken: the trial: the ranks are out of step")
