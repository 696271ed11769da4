firn_test(optics SOURCES test_optics.c USES firn_optics)
