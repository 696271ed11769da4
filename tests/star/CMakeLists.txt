foreach(name digits read real_files table write)
    firn_test(${name} SOURCES test_${name}.c USES firn_star)
endforeach()
