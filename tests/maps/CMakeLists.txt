foreach(name centre correlation fourier mask resample solvent)
    firn_test(${name} SOURCES test_${name}.c USES firn_maps)
endforeach()
