# fuzz_NAME is a libFuzzer program if scripts/fuzz configured the build. Otherwise it is a test
# that replays the seeds and past findings in inputs/NAME.
function(firn_fuzz_target name)
    add_executable(fuzz_${name} ${name}.c fuzz.c)
    target_link_libraries(fuzz_${name} PRIVATE firn_star ${ARGN})
    if(FIRN_LIBFUZZER)
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
        target_sources(fuzz_${name} PRIVATE replay.c)
        add_test(NAME fuzz/${name} COMMAND fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR}/inputs/${name})
    endif()
endfunction()

firn_fuzz_target(star firn_io)
firn_fuzz_target(mrc firn_io)
firn_fuzz_target(model firn_simulate)
firn_fuzz_target(options firn_refine firn_simulate)
firn_fuzz_target(cryosparc firn_cryosparc)
firn_fuzz_target(picks firn_extract)
