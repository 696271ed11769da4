foreach(name centre correlation envelope filter fourier local_filter mask resample rotate solvent sphere)
    firn_test(${name} SOURCES test_${name}.c USES firn_cpu)
endforeach()
