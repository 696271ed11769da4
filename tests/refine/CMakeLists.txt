include(program.cmake)

foreach(name accuracy load_balance input_maps priors regularise particle_queue schedule statistics)
    firn_test(${name} SOURCES test_${name}.c USES firn_job)
endforeach()

firn_test(device_faults SOURCES test_device_faults.c USES firn_job firn_cpu firn_simulate)
if(TARGET firn_mpi)
    target_compile_definitions(test_refine_device_faults PRIVATE FIRN_TEST_MPI)
    target_link_libraries(test_refine_device_faults PRIVATE firn_mpi)
    add_test(NAME refine/device_faults_of_3 COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3
        $<TARGET_FILE:test_refine_device_faults>)
    set(environment CMOCKA_TEST_ABORT=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
        OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)
    set_tests_properties(refine/device_faults_of_3 PROPERTIES
        ENVIRONMENT "${environment}" TIMEOUT 300)
endif()

firn_test(exchange SOURCES test_exchange.c
    USES firn_job firn_cpu firn_simulate)
if(TARGET firn_mpi)
    target_compile_definitions(test_refine_exchange PRIVATE FIRN_TEST_MPI)
    target_link_libraries(test_refine_exchange PRIVATE firn_mpi)
    add_test(NAME refine/exchange_of_4 COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 4
        $<TARGET_FILE:test_refine_exchange>)
    set_tests_properties(refine/exchange_of_4 PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 300)
endif()

firn_test(link SOURCES test_link.c USES firn_job firn_gpu)
set_tests_properties(refine/link PROPERTIES LABELS gpu)
