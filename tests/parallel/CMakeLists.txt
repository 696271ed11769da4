foreach(name load_balance particle_queue placement sparse_map)
    firn_test(${name} SOURCES test_${name}.c USES firn_job)
endforeach()

firn_test(exchange SOURCES test_exchange.c USES firn_job firn_cpu firn_simulate)
firn_test_on_ranks(exchange 4)
firn_test_on_ranks(exchange 5 hosts=2)

firn_test(link SOURCES test_link.c USES firn_job firn_gpu)
add_test(NAME parallel/link_that_hangs COMMAND test_parallel_link hangs)
set_tests_properties(parallel/link parallel/link_that_hangs PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
set_tests_properties(parallel/link_that_hangs PROPERTIES
    ENVIRONMENT "FIRN_NCCL=$<TARGET_FILE:nccl_stand_in>;FIRN_NCCL_FAULT=first")
