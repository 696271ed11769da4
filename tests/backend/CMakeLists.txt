firn_test(plane SOURCES test_plane.c USES firn_backend)
firn_test(flush SOURCES test_flush.c USES firn_cpu)

add_library(backend_test_support STATIC cube.c harness.c plain_volumes.c)
target_link_libraries(backend_test_support
    PUBLIC firn_cpu firn_gpu firn_geometry firn_backend PkgConfig::CMOCKA)

# On the CPU with the best kernels.
firn_test(volumes SOURCES test_volumes.c USES backend_test_support)
firn_test(search SOURCES test_search.c plain_peaks.c plain_search.c recipes.c scene.c
    search_checks.c search_device.c search_kept_images.c search_peaks.c search_pruning.c search_run.c
    USES backend_test_support)
firn_test(observer SOURCES test_observer.c USES backend_test_support firn_methods)
firn_test(posed SOURCES test_posed.c USES backend_test_support)

# The same programs again on another device or path. Each skips if this machine cannot run it.
function(backend_variant program device name environment)
    add_test(NAME backend/${program}/${name} COMMAND test_backend_${program} ${device})
    set_tests_properties(backend/${program}/${name} PROPERTIES
        SKIP_RETURN_CODE 77 LABELS ${device} ENVIRONMENT ${environment})
endfunction()

foreach(kernels portable avx2)
    backend_variant(search cpu ${kernels} FIRN_CPU_KERNELS=${kernels})
    backend_variant(observer cpu ${kernels} FIRN_CPU_KERNELS=${kernels})
    backend_variant(posed cpu ${kernels} FIRN_CPU_KERNELS=${kernels})
endforeach()
backend_variant(search cpu small FIRN_CPU_PATHS=small)
foreach(program volumes search observer posed)
    backend_variant(${program} gpu gpu FIRN_GPU_PATHS=)
    foreach(path page small)
        backend_variant(${program} gpu gpu-${path} FIRN_GPU_PATHS=${path})
    endforeach()
endforeach()
backend_variant(volumes gpu gpu-slabs FIRN_GPU_PATHS=slabs)
foreach(path cached uncached stream fresh slabs)
    backend_variant(search gpu gpu-${path} FIRN_GPU_PATHS=${path})
endforeach()
backend_variant(observer gpu gpu-stream FIRN_GPU_PATHS=stream,small)
backend_variant(posed gpu gpu-stream FIRN_GPU_PATHS=stream,small)

add_executable(test_backend_maps test_maps.c)
target_link_libraries(test_backend_maps PRIVATE backend_test_support firn_volume)
backend_variant(maps gpu gpu FIRN_GPU_PATHS=)
backend_variant(maps gpu gpu-small FIRN_GPU_PATHS=small)

# The code for older cards must pass the same checks. Its library takes the place of firn_gpu.
foreach(architecture 75 80)
    foreach(program volumes search)
        set(name backend/${program}/gpu-${architecture})
        set(target test_backend_${program}_${architecture})
        if(TARGET firn_gpu_${architecture})
            add_executable(${target} $<TARGET_PROPERTY:test_backend_${program},SOURCES>)
            target_link_libraries(${target} PRIVATE -Wl,--whole-archive firn_gpu_${architecture}
                -Wl,--no-whole-archive backend_test_support)
            add_test(NAME ${name} COMMAND ${target} gpu)
        else()
            add_test(NAME ${name}
                COMMAND sh -c "echo ${architecture} is not in FIRN_TEST_ARCHITECTURES; exit 77")
        endif()
        set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS gpu)
    endforeach()
endforeach()
