foreach(name extras helices images mixtures specimen)
    firn_test(${name} SOURCES test_${name}.c USES firn_simulate)
endforeach()
