foreach(name load_balance particle_queue placement)
    firn_test(${name} SOURCES test_${name}.c USES firn_job)
endforeach()

firn_test(exchange SOURCES test_exchange.c USES firn_job firn_cpu firn_simulate)
firn_test_on_ranks(exchange 4)

firn_test(link SOURCES test_link.c USES firn_job firn_gpu)
set_tests_properties(parallel/link PROPERTIES LABELS gpu)
