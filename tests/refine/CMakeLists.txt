include(program.cmake)
