firn_test(transform SOURCES test_transform.c USES firn_fourier)
