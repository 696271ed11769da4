set(sources accumulate.cu backend.cu bands.cu expect.cu global.cu gridding.cu handles.cu
    imaging.cu maps.cu masking.cu peaks.cu plans.cu references.cu score.cu
    screen.cu screen_plan.cu search.cu select.cu sums.cu
    ctf/reading.cu ctf/trials.cu
    exchange/link.cu exchange/packing.cu
    images/cache.cu images/prepare.cu images/raw.cu images/transform.cu images/unmasked.cu
    memory/budget.cu memory/buffers.cu memory/slabs.cu
    posed/keeping.cu posed/terms.cu
    survey/survey.cu
    tilts/images.cu tilts/lanes.cu tilts/scores.cu)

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
    firn_library(gpu SOURCES absent.c survey/code.c USES firn_backend)
    return()
endif()

# Ampere's code runs on Ada. Cards without code of their own compile Hopper's PTX when a job first
# starts.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(architectures 75-real 80-real 90)
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
    foreach(blackwell 100 120)
        if(known MATCHES "sm_${blackwell}")
            list(APPEND architectures ${blackwell}-real)
        endif()
    endforeach()
    set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "GPU architectures")
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
    message(FATAL_ERROR "firn needs CUDA 12 or later; use -DFIRN_CUDA=OFF to build without it")
endif()

function(gpu_library name architectures)
    add_library(${name} STATIC ${sources} survey/code.c)
    list(JOIN architectures " " listed)
    set_target_properties(${name} PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY None
        CUDA_ARCHITECTURES "${architectures}"
        FIRN_DESCRIPTION ", CUDA ${CMAKE_CUDA_COMPILER_VERSION} for ${listed}")
    target_compile_definitions(${name} PRIVATE "FIRN_GPU_ARCHITECTURES=\"${listed}\"")
    set(options --extended-lambda -lineinfo -Xcompiler=-Wall,-Wextra)
    if(FIRN_WERROR)
        list(APPEND options -Werror=all-warnings -Xcompiler=-Werror)
    endif()
    target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
    # The static runtime looks for the driver only when it is first called.
    target_link_libraries(${name} PUBLIC firn_backend firn_cpu CUDA::cudart_static CUDA::cufft
        stdc++ ${CMAKE_DL_LIBS})
endfunction()

gpu_library(firn_gpu "${CMAKE_CUDA_ARCHITECTURES}")

# Any later card runs the PTX of an earlier one, so the tests can take the older cards' paths too.
find_program(NVIDIA_SMI nvidia-smi)
if(NVIDIA_SMI)
    set(older 75 80)
endif()
set(FIRN_TEST_ARCHITECTURES "${older}" CACHE STRING "Older GPUs whose code the tests also run")
foreach(architecture IN LISTS FIRN_TEST_ARCHITECTURES)
    gpu_library(firn_gpu_${architecture} ${architecture}-virtual)
    set_target_properties(firn_gpu_${architecture} PROPERTIES EXCLUDE_FROM_ALL ON)
endforeach()
