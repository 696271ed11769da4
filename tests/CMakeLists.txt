# firn_test(NAME SOURCES ... USES ...) makes one cmocka program and registers it as FOLDER/NAME.
# A program that can test nothing here exits with 77, which CTest shows as skipped.
function(firn_test name)
    cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
    get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
    set(target test_${folder}_${name})
    add_executable(${target} ${ARG_SOURCES})
    target_link_libraries(${target} PRIVATE ${ARG_USES} PkgConfig::CMOCKA)
    add_test(NAME ${folder}/${name} COMMAND ${target})
    set_tests_properties(${folder}/${name} PROPERTIES SKIP_RETURN_CODE 77
        ENVIRONMENT "FIRN_TEST_DATA=${FIRN_TEST_DATA}")
endfunction()

# Also runs a test of this folder on several MPI ranks, as FOLDER/NAME_of_COUNT, if MPI is built.
# A further argument is the value of FIRN_EXCHANGE.
function(firn_test_on_ranks name count)
    if(NOT TARGET firn_mpi)
        return()
    endif()
    get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
    set(target test_${folder}_${name})
    target_compile_definitions(${target} PRIVATE FIRN_TEST_MPI)
    target_link_libraries(${target} PRIVATE firn_mpi)
    add_test(NAME ${folder}/${name}_of_${count}
        COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${count} $<TARGET_FILE:${target}>)
    set(environment FIRN_EXCHANGE=${ARGN}
        CMOCKA_TEST_ABORT=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
        OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)
    set_tests_properties(${folder}/${name}_of_${count} PROPERTIES
        ENVIRONMENT "${environment}" TIMEOUT 300)
endfunction()

get_filename_component(default_data ${PROJECT_SOURCE_DIR}/../shared/data ABSOLUTE)
set(FIRN_TEST_DATA ${default_data} CACHE PATH "Real particles, maps and models; optional")

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt */*/CMakeLists.txt)
list(TRANSFORM folders REPLACE "/CMakeLists.txt$" "")
foreach(folder ${folders})
    add_subdirectory(${folder})
endforeach()
