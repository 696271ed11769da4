foreach(name rotation symmetry directions grid neighbourhood)
    firn_test(${name} SOURCES test_${name}.c USES firn_geometry)
endforeach()
