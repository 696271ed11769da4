firn_test(significance SOURCES test_significance.c USES firn_cpu)
firn_test(claims SOURCES test_claims.c USES firn_cpu)

# The backend's search tests on kernels as wide as those of AVX-512, which any processor can run.
firn_kernel_set(wide 16 -Wno-psabi -O1)
get_target_property(search_sources test_backend_search SOURCES)
list(TRANSFORM search_sources PREPEND ../backend/)
firn_test(sixteen_lanes SOURCES wide_kernels.c ${search_sources} $<TARGET_OBJECTS:firn_kernels_wide>
    USES backend_test_support)
