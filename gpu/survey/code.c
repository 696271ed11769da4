/* Whether this build has code that a card and its driver can run. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/gpu.h"

enum { OLDEST_CAPABILITY = 75 };

typedef struct {
    bool listed;   /* false for a word such as "native" */
    bool compiled; /* machine code runs on later cards of the same major version */
    bool portable; /* PTX, which the driver compiles, runs on all later cards */
} code_for_card;

static code_for_card find_code(const char *architectures, int capability)
{
    code_for_card code = {0};
    for (char *end = NULL; isdigit((unsigned char)*architectures);
         architectures = end + strspn(end, " ")) {
        long built = strtol(architectures, &end, 10);
        end += strcspn(end, "- ");
        code.listed = true;
        code.compiled |= built <= capability && built / 10 == capability / 10 &&
                         strncmp(end, "-virtual", 8) != 0;
        code.portable |= built <= capability && strncmp(end, "-real", 5) != 0;
        end += strcspn(end, " ");
    }
    return code;
}

firn_status firn_gpu_check(const firn_gpu_facts *facts, firn_error *err)
{
    int major = facts->capability / 10, minor = facts->capability % 10, driver = 0, toolkit = 0;
    if (facts->capability < OLDEST_CAPABILITY)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "%s has compute capability %d.%d, and firn needs 7.5 (Turing) or later",
                         facts->name, major, minor);
    code_for_card code = find_code(firn_gpu_architectures(), facts->capability);
    if (code.listed && !code.compiled && !code.portable)
        return firn_fail(
            err, FIRN_DEVICE_ERROR,
            "%s has compute capability %d.%d, and firn was built only for %s: build it "
            "again with CUDAARCHS=%d",
            facts->name, major, minor, firn_gpu_architectures(), facts->capability);
    /* A driver runs the machine code of later toolkits of its major version, but not their PTX. */
    firn_gpu_versions(&driver, &toolkit);
    if (code.listed && !code.compiled && driver < toolkit)
        return firn_fail(err, FIRN_DEVICE_ERROR,
                         "the driver would have to compile firn's code for %s (compute capability "
                         "%d.%d), but it supports CUDA %d.%d and that code is from %d.%d: update "
                         "the driver, or build firn again with CUDAARCHS=%d",
                         facts->name, major, minor, driver / 1000, driver % 1000 / 10,
                         toolkit / 1000, toolkit % 1000 / 10, facts->capability);
    return FIRN_OK;
}
