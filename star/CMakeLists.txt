firn_library(star
    SOURCES column.c digits.c labels.c read.c scan.c star.c table.c table_edit.c write.c
    USES firn_base)

add_executable(firn_star_timing timing.c)
target_link_libraries(firn_star_timing PRIVATE firn_io)
set_target_properties(firn_star_timing PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
