/* For LD_PRELOAD: cuFFT finds no memory for the first plan for lines, and says so on stderr. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>

enum { ALLOC_FAILED = 2 };

int cufftPlanMany(int *plan, int rank, int *shape, int *in, int in_stride, int in_distance,
                  int *out, int out_stride, int out_distance, int type, int batch)
{
    static bool has_failed;
    if (rank == 1 && !has_failed) {
        has_failed = true;
        (void)fputs("no memory for a plan\n", stderr);
        return ALLOC_FAILED;
    }
    __typeof__(&cufftPlanMany) real = (__typeof__(real))dlsym(RTLD_NEXT, "cufftPlanMany");
    return real(plan, rank, shape, in, in_stride, in_distance, out, out_stride, out_distance, type,
                batch);
}
