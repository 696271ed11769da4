include(program.cmake)

foreach(name accuracy input_maps priors roster schedule statistics)
    firn_test(${name} SOURCES test_${name}.c USES firn_refine)
endforeach()
