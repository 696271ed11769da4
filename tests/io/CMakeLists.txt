foreach(name images mrc particles real_files)
    firn_test(${name} SOURCES test_${name}.c USES firn_io)
endforeach()
