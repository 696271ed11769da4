foreach(name accuracy priors schedule statistics)
    firn_test(${name} SOURCES test_${name}.c USES firn_job)
endforeach()
