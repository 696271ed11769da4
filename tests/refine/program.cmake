foreach(name checkpoint log output pipeline placement settings)
    firn_test(${name} SOURCES test_${name}.c USES firn_job)
endforeach()

# To bring the page up to date: firn_refine --help_markdown > docs/options.md
add_test(NAME refine/options_page
    COMMAND sh -c "\"$0\" --help_markdown | diff \"$1\" -"
            $<TARGET_FILE:firn_refine_program> ${PROJECT_SOURCE_DIR}/docs/options.md)
