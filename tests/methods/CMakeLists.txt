firn_test(regularise SOURCES test_regularise.c USES firn_job)
firn_test(bodies SOURCES test_bodies.c USES firn_methods)
firn_test(junk SOURCES test_junk.c USES firn_methods)
