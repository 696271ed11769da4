file(GLOB sources CONFIGURE_DEPENDS *.c ctf/*.c posed/*.c setup/*.c tilts/*.c kernels/kernels.c)
firn_library(cpu SOURCES ${sources} USES firn_backend)

# firn_kernel_set(NAME LANES [FLAGS...]) compiles the kernels for one instruction set.
function(firn_kernel_set name lanes)
    add_library(firn_kernels_${name} OBJECT ${PROJECT_SOURCE_DIR}/lib/cpu/kernels/set.c)
    target_compile_definitions(firn_kernels_${name} PRIVATE
        FIRN_KERNEL_SET=${name} FIRN_LANES=${lanes})
    target_compile_options(firn_kernels_${name} PRIVATE -ffp-contract=fast ${ARGN})
    if(FIRN_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL GNU)
        # These checks keep the vectors out of registers, which doubles the kernels' time. Every
        # access to the heap, and every index of a fixed array, is still checked.
        target_compile_options(firn_kernels_${name} PRIVATE
            --param=asan-stack=0 -fno-sanitize=null,alignment,pointer-overflow,object-size)
    endif()
endfunction()

firn_kernel_set(portable 4)
target_sources(firn_cpu PRIVATE $<TARGET_OBJECTS:firn_kernels_portable>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    firn_kernel_set(avx2 8 -mavx2 -mfma)
    firn_kernel_set(avx512 16 -mavx512f -mavx512dq -mavx512vl -mfma)
    target_sources(firn_cpu PRIVATE
        $<TARGET_OBJECTS:firn_kernels_avx2> $<TARGET_OBJECTS:firn_kernels_avx512>)
    target_compile_definitions(firn_cpu PRIVATE FIRN_X86_KERNELS)
endif()
