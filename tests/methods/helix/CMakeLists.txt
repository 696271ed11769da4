foreach(name candidates limits maps offsets segments)
    firn_test(${name} SOURCES test_${name}.c USES firn_methods)
endforeach()
