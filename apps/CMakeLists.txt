# firn_program(NAME SOURCES ... USES ...) makes bin/NAME. Its target is NAME_program, because
# libraries have names such as firn_refine too.
function(firn_program name)
    cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
    add_executable(${name}_program ${ARG_SOURCES})
    target_link_libraries(${name}_program PRIVATE ${ARG_USES})
    set_target_properties(${name}_program PROPERTIES
        OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin
        INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${name}_program)
endfunction()

firn_library(refine_job SOURCES refine_job.c refine_ranks.c USES firn_refine firn_cpu firn_gpu)
firn_program(firn_refine SOURCES firn_refine.c USES firn_refine_job)
if(TARGET firn_mpi)
    firn_program(firn_refine_mpi SOURCES firn_refine_mpi.c USES firn_refine_job firn_mpi)
endif()
firn_program(firn_simulate SOURCES firn_simulate.c USES firn_simulate)
