# Whole programs under pytest: one CTest entry a file, and one for everything that needs a GPU.
find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
    execute_process(COMMAND ${Python3_EXECUTABLE} -c "import numpy, pytest"
        RESULT_VARIABLE modules_missing OUTPUT_QUIET ERROR_QUIET)
endif()
if(NOT Python3_FOUND OR modules_missing)
    message(STATUS "Python with numpy and pytest was not found: the program tests are skipped")
    add_test(NAME programs/all COMMAND sh -c "echo Python with numpy and pytest is missing; exit 77")
    set_tests_properties(programs/all PROPERTIES SKIP_RETURN_CODE 77)
    return()
endif()

function(firn_program_test name path selection)
    add_test(NAME programs/${name}
        COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -rs --tb=short -p no:cacheprovider -k ${selection}
            --basetemp ${CMAKE_CURRENT_BINARY_DIR}/${name} ${CMAKE_CURRENT_SOURCE_DIR}/${path})
    # A file whose tests all need a GPU has none of its own.
    set_tests_properties(programs/${name} PROPERTIES
        SKIP_REGULAR_EXPRESSION "\n([0-9]+ skipped, )?[0-9]+ (skipped|deselected) in "
        ENVIRONMENT "FIRN_BIN=${PROJECT_BINARY_DIR}/bin;FIRN_TEST_DATA=${FIRN_TEST_DATA}")
endfunction()

file(GLOB_RECURSE files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
    string(REGEX REPLACE "^.*/test_(.*)[.]py$" "\\1" name ${file})
    firn_program_test(${name} ${file} "not gpu")
endforeach()
firn_program_test(gpu . gpu)

# The longest start first, so that none is left to run alone at the end.
set_tests_properties(programs/tutorial programs/faults_running programs/refine_ctf programs/slurm
    programs/auto programs/auto_classify programs/point_group
    PROPERTIES COST 100)
