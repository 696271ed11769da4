firn_test(regularise SOURCES test_regularise.c USES firn_job)
