foreach(name errors file log number options random text)
    firn_test(${name} SOURCES test_${name}.c USES firn_base)
endforeach()
