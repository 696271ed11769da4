# -DFIRN_CUDA=emulated compiles the CUDA sources as C++ against the headers of this folder, so that
# the tests can run the GPU backend's logic, slowly, on a machine that has no GPU.
enable_language(CXX)
set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
add_library(firn_gpu STATIC ${sources} survey/code.c emulator/fft.cu emulator/threads.cu)
set_source_files_properties(emulator/fft.cu emulator/threads.cu PROPERTIES LANGUAGE CXX)
set_target_properties(firn_gpu PROPERTIES CXX_STANDARD 17)
target_include_directories(firn_gpu PRIVATE emulator)
target_compile_definitions(firn_gpu PRIVATE FIRN_CUDA_EMULATED FIRN_GPU_ARCHITECTURES="")
# Fortified longjmp and shadow stacks refuse to change stacks.
target_compile_options(firn_gpu PRIVATE -O2 -fno-strict-aliasing -fno-math-errno -Wall -Wextra
    -Wno-unknown-pragmas -U_FORTIFY_SOURCE)
target_link_libraries(firn_gpu PUBLIC firn_backend firn_cpu PkgConfig::FFTW stdc++ ${CMAKE_DL_LIBS})
