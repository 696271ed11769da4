# The function exists if tests/programs found Python with NumPy and pytest.
if(NOT COMMAND firn_program_test)
    return()
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)
foreach(name benchmark docs)
    add_test(NAME scripts/${name}
        COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider
            --basetemp ${CMAKE_CURRENT_BINARY_DIR}/${name}
            ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
    set_tests_properties(scripts/${name} PROPERTIES
        ENVIRONMENT "FIRN_BIN=${PROJECT_BINARY_DIR}/bin;PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts")
endforeach()
