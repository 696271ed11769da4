#include "cpu/kernels/kernels.h"

#include <string.h>

extern const firn_kernels firn_kernels_portable, firn_kernels_avx2, firn_kernels_avx512;

firn_status firn_kernels_choose(const char *name, const firn_kernels **out, firn_error *err)
{
    const firn_kernels *usable[3] = {&firn_kernels_portable};
    int count = 1;
#ifdef FIRN_X86_KERNELS
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        usable[count++] = &firn_kernels_avx2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        usable[count++] = &firn_kernels_avx512;
#endif
    *out = usable[count - 1];
    if (!name || !*name)
        return FIRN_OK;
    for (int i = 0; i < count; i++) {
        if (strcmp(name, usable[i]->name) == 0) {
            *out = usable[i];
            return FIRN_OK;
        }
    }
    return firn_fail(err, FIRN_BAD_INPUT,
                     "this processor has no kernels called '%s'; choose portable%s%s", name,
                     count > 1 ? " or avx2" : "", count > 2 ? " or avx512" : "");
}
