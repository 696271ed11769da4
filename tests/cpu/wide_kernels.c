/* Stands in for cpu/kernels.c, so that the best kernels are portable ones with sixteen lanes. */
#include <string.h>

#include "cpu/kernels/kernels.h"

extern const firn_kernels firn_kernels_portable, firn_kernels_wide;

firn_status firn_kernels_choose(const char *name, const firn_kernels **out, firn_error *err)
{
    (void)err;
    *out = name && strcmp(name, "portable") == 0 ? &firn_kernels_portable : &firn_kernels_wide;
    return FIRN_OK;
}
