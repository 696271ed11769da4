# The function exists if tests/programs found Python with NumPy and pytest.
if(NOT COMMAND firn_program_test)
    return()
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME scripts/benchmark
    COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider
        --basetemp ${CMAKE_CURRENT_BINARY_DIR}/benchmark ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(scripts/benchmark PROPERTIES
    ENVIRONMENT "FIRN_BIN=${PROJECT_BINARY_DIR}/bin;PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts")
