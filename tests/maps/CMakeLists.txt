foreach(name fourier mask resample)
    firn_test(${name} SOURCES test_${name}.c USES firn_maps)
endforeach()
