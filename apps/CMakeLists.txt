# firn_program(NAME SOURCES ... USES ...) makes bin/NAME. Its target is NAME_program, because
# libraries have names such as firn_report too.
function(firn_program name)
    cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
    add_executable(${name}_program ${ARG_SOURCES})
    target_link_libraries(${name}_program PRIVATE ${ARG_USES})
    set_target_properties(${name}_program PROPERTIES
        OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin
        INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${name}_program)
    set_property(GLOBAL APPEND PROPERTY FIRN_PROGRAMS ${name})
endfunction()

# firn_relion_link(NAME) makes relion-compat/relion_NAME, a link to bin/firn_NAME.
function(firn_relion_link name)
    set(link ${CMAKE_BINARY_DIR}/relion-compat/relion_${name})
    file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/relion-compat)
    file(CREATE_LINK ../bin/firn_${name} ${link} SYMBOLIC)
    set_property(GLOBAL APPEND PROPERTY FIRN_TWINS ${name})
endfunction()

# firn_twin(NAME [MPI] USES ...) makes firn_NAME from firn_NAME.c, with its link relion_NAME. MPI
# adds the same again with the suffix _mpi.
function(firn_twin name)
    cmake_parse_arguments(ARG "MPI" "" "USES" ${ARGN})
    add_library(firn_${name}_main OBJECT firn_${name}.c)
    target_link_libraries(firn_${name}_main PUBLIC ${ARG_USES})
    firn_program(firn_${name} USES firn_${name}_main firn_team_alone)
    firn_relion_link(${name})
    if(ARG_MPI AND TARGET firn_mpi)
        firn_program(firn_${name}_mpi USES firn_${name}_main firn_team_mpi)
        firn_relion_link(${name}_mpi)
    endif()
endfunction()

firn_twin(refine MPI USES firn_refine)
firn_twin(align_symmetry USES firn_align)
firn_twin(ctf_refine MPI USES firn_ctf_refine)
firn_twin(flex_analyse MPI USES firn_flex)
firn_twin(helix_toolbox USES firn_helix_toolbox)
firn_twin(image_handler USES firn_images)
firn_twin(mask_create USES firn_postprocess)
firn_twin(particle_subtract MPI USES firn_reconstruct)
firn_twin(particle_symmetry_expand USES firn_tables)
firn_twin(postprocess MPI USES firn_postprocess)
firn_twin(preprocess MPI USES firn_extract)
firn_twin(project USES firn_reconstruct)
firn_twin(reconstruct MPI USES firn_reconstruct)
firn_twin(stack_create USES firn_images)
firn_twin(star_handler USES firn_tables)

firn_program(firn_align_maps SOURCES firn_align_maps.c USES firn_align firn_team_alone)
firn_program(firn_report SOURCES firn_report.c USES firn_report_tool firn_team_alone)
firn_program(firn_select SOURCES firn_select.c USES firn_select firn_team_alone)
firn_program(firn_simulate SOURCES firn_simulate.c USES firn_program firn_simulate firn_team_alone)
firn_program(firn_variability SOURCES firn_variability.c USES firn_variability firn_team_alone)
if(TARGET firn_mpi)
    firn_program(firn_variability_mpi SOURCES firn_variability.c USES firn_variability firn_team_mpi)
    firn_program(firn_doctor SOURCES firn_doctor.c USES firn_doctor firn_team_mpi)
else()
    firn_program(firn_doctor SOURCES firn_doctor.c USES firn_doctor firn_team_alone)
endif()

# For the benchmark; not installed.
add_executable(firn_star_timing ${PROJECT_SOURCE_DIR}/scripts/bench/star_timing.c)
target_link_libraries(firn_star_timing PRIVATE firn_io)
set_target_properties(firn_star_timing PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(TARGET firn_mpi)
    add_executable(firn_exchange_timing ${PROJECT_SOURCE_DIR}/scripts/bench/exchange_timing.c)
    target_link_libraries(firn_exchange_timing PRIVATE firn_mpi firn_gpu)
    set_target_properties(firn_exchange_timing PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()
