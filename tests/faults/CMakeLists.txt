# Preloaded by the tests of whole programs. It comes before a sanitizer's runtime, so it has none.
add_library(mishap MODULE mishap.c)
target_compile_options(mishap PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(mishap PRIVATE -fno-sanitize=all)
target_link_libraries(mishap PRIVATE ${CMAKE_DL_LIBS})

add_library(nccl_stand_in MODULE nccl_stand_in.c)

add_library(full_card MODULE full_card.c)
target_compile_options(full_card PRIVATE -fno-sanitize=all)
target_link_options(full_card PRIVATE -fno-sanitize=all)
target_link_libraries(full_card PRIVATE ${CMAKE_DL_LIBS})
