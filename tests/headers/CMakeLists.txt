# Every C header can be included with every other: the build fails if two define the same name.
# The kernels' headers are left out: they are compiled once for each instruction set.
set(root ${PROJECT_SOURCE_DIR})
file(GLOB_RECURSE headers RELATIVE ${root} CONFIGURE_DEPENDS
    ${root}/lib/*.h ${root}/star/*.h ${root}/mpi/*.h ${root}/apps/*.h)
list(APPEND headers gpu/gpu.h)
list(FILTER headers EXCLUDE REGEX "^lib/cpu/kernels/")
if(NOT TARGET firn_mpi)
    list(FILTER headers EXCLUDE REGEX "^mpi/")
endif()

list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"")
foreach(order forwards backwards)
    list(JOIN headers "\n" includes)
    file(CONFIGURE OUTPUT ${order}.c CONTENT "${includes}\n")
    list(REVERSE headers)
endforeach()

add_library(test_headers OBJECT
    ${CMAKE_CURRENT_BINARY_DIR}/forwards.c ${CMAKE_CURRENT_BINARY_DIR}/backwards.c)
target_link_libraries(test_headers PRIVATE firn_base $<TARGET_NAME_IF_EXISTS:MPI::MPI_C>)
# A macro that is defined twice is otherwise only a warning.
target_compile_options(test_headers PRIVATE -Werror)
