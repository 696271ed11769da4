set(sources accumulate.cu backend.cu bands.cu expect.cu global.cu gridding.cu handles.cu
    imaging.cu maps.cu masking.cu memory.cu peaks.cu plans.cu references.cu score.cu
    screen.cu screen_plan.cu search.cu select.cu sums.cu survey.cu
    ctf/reading.cu ctf/trials.cu
    exchange/link.cu exchange/packing.cu
    images/cache.cu images/prepare.cu images/raw.cu images/transform.cu images/unmasked.cu
    posed/keeping.cu posed/terms.cu)

if(FIRN_CUDA STREQUAL "emulated")
    include(emulator/emulator.cmake)
    return()
endif()

if(FIRN_CUDA)
    include(CheckLanguage)
    check_language(CUDA)
endif()
if(NOT FIRN_CUDA OR NOT CMAKE_CUDA_COMPILER)
    message(STATUS "Building without the GPU backend")
    firn_library(gpu SOURCES absent.c USES firn_backend)
    return()
endif()

# Ampere's code runs on Ada. Later cards compile the Hopper PTX when a job first starts.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "GPU architectures")
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
    message(FATAL_ERROR "firn needs CUDA 12 or later; use -DFIRN_CUDA=OFF to build without it")
endif()

add_library(firn_gpu STATIC ${sources})
set_target_properties(firn_gpu PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY None)
list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
set_target_properties(firn_gpu PROPERTIES
    FIRN_DESCRIPTION ", CUDA ${CMAKE_CUDA_COMPILER_VERSION} for ${architectures}")
target_compile_options(firn_gpu PRIVATE --extended-lambda -lineinfo -Xcompiler=-Wall,-Wextra)
if(FIRN_WERROR)
    target_compile_options(firn_gpu PRIVATE -Werror=all-warnings -Xcompiler=-Werror)
endif()
# The static runtime looks for the driver only when it is first called.
target_link_libraries(firn_gpu PUBLIC firn_backend CUDA::cudart_static CUDA::cufft stdc++
    ${CMAKE_DL_LIBS})
