firn_library(report USES firn_methods)

# firn_embed(NAME FILE...) makes the string NAME from files in page/assets.
function(firn_embed name)
    set(bytes "")
    foreach(file ${ARGN})
        set(path ${CMAKE_CURRENT_SOURCE_DIR}/page/assets/${file})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
        file(READ ${path} digits HEX)
        string(REGEX REPLACE "(..)" "\\\\x\\1" digits ${digits})
        string(APPEND bytes ${digits})
    endforeach()
    file(CONFIGURE OUTPUT ${name}.c CONTENT "const char ${name}[] = \"${bytes}\";\n" @ONLY)
    target_sources(firn_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
endfunction()

firn_embed(firn_page_style style.css)
firn_embed(firn_page_script memory.js chooser.js surface.js viewer.js)
