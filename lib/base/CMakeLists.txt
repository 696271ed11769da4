firn_library(base
    SOURCES alloc.c clock.c earlier_files.c error.c file.c log.c number.c offenders.c options.c options_help.c
            options_nearest.c options_pages.c progress.c reader.c text.c writer.c
    USES ZLIB::ZLIB)

# Runs in every build, and touches the file only when the commit or the configuration has changed.
set(mpi none)
if(MPI_C_FOUND)
    string(REGEX MATCH "^[^,;\n]*" mpi "${MPI_C_LIBRARY_VERSION_STRING}")
endif()
set(version_source ${CMAKE_CURRENT_BINARY_DIR}/version.c)
add_custom_target(firn_version BYPRODUCTS ${version_source} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${version_source}
        "-DGPU=$<TARGET_PROPERTY:firn_gpu,FIRN_DESCRIPTION>" "-DMPI=${mpi}"
        -P ${CMAKE_CURRENT_SOURCE_DIR}/version.cmake)
target_sources(firn_base PRIVATE ${version_source})
