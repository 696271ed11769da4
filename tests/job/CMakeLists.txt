foreach(name checkpoint input_maps log output pipeline settings)
    firn_test(${name} SOURCES test_${name}.c USES firn_job)
endforeach()

firn_test(device_faults SOURCES test_device_faults.c USES firn_job firn_cpu firn_simulate)
firn_test_on_ranks(device_faults 3)

# To bring the page up to date: firn_refine --help_markdown > docs/options.md
add_test(NAME job/options_page
    COMMAND sh -c "\"$0\" --help_markdown | diff \"$1\" -"
            $<TARGET_FILE:firn_refine_program> ${PROJECT_SOURCE_DIR}/docs/options.md)
