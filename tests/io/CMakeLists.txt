foreach(name images mrc particles real_files scratch tomography)
    firn_test(${name} SOURCES test_${name}.c USES firn_io)
endforeach()
