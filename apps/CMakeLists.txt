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

# firn_relion_link(NAME) makes relion-compat/relion_NAME, a link to bin/firn_NAME.
function(firn_relion_link name)
    set(link ${CMAKE_BINARY_DIR}/relion-compat/relion_${name})
    file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/relion-compat)
    file(CREATE_LINK ../bin/firn_${name} ${link} SYMBOLIC)
    install(FILES ${link} DESTINATION relion-compat)
endfunction()

firn_library(refine_job SOURCES handover.c refine_job.c refine_ranks.c refine_ranks_gpus.c USES firn_doctor firn_refine firn_cpu firn_gpu)
firn_program(firn_refine SOURCES firn_refine.c USES firn_refine_job)
firn_relion_link(refine)
if(TARGET firn_mpi)
    firn_program(firn_refine_mpi SOURCES firn_refine_mpi.c USES firn_refine_job firn_mpi)
    firn_relion_link(refine_mpi)
endif()
firn_program(firn_simulate SOURCES firn_simulate.c USES firn_simulate)
firn_program(firn_doctor SOURCES firn_doctor.c firn_doctor_checks.c USES firn_doctor firn_gpu)
if(TARGET firn_mpi)
    target_link_libraries(firn_doctor_program PRIVATE firn_mpi)
    target_compile_definitions(firn_doctor_program PRIVATE FIRN_HAS_MPI)
endif()
