#include "parallel/versions.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In order: Intel's and MVAPICH's banners may name MPICH too. */
static const struct {
    const char *mark, *name;
    firn_mpi_family family;
} makers[] = {
    {"Open MPI", "Open MPI", FIRN_OPEN_MPI},   {"OpenRTE", "Open MPI", FIRN_OPEN_MPI},
    {"Intel", "Intel MPI", FIRN_MPICH_FAMILY}, {"MVAPICH", "MVAPICH", FIRN_MPICH_FAMILY},
    {"MPICH", "MPICH", FIRN_MPICH_FAMILY},     {"HYDRA", "MPICH", FIRN_MPICH_FAMILY},
};

/* The first digits that start a word or follow a "v", so not those of "MVAPICH2". Gives what
 * follows the numbers. */
static const char *read_numbers(const char *text, firn_mpi_version *version)
{
    do
        text += 1 + strcspn(text + 1, "0123456789");
    while (*text && !strchr(" \tv", text[-1]));
    int *numbers[] = {&version->major, &version->minor, &version->patch};
    for (int i = 0; i < 3; i++) {
        char *end = NULL;
        *numbers[i] = (int)strtol(text, &end, 10);
        if (*end != '.' || i == 2)
            return end;
        text = end + 1;
    }
    return text;
}

firn_mpi_version firn_mpi_version_parse(const char *banner)
{
    firn_mpi_version version = {0};
    for (size_t i = 0; i < sizeof makers / sizeof makers[0]; i++) {
        const char *mark = strstr(banner, makers[i].mark);
        if (!mark)
            continue;
        version.family = makers[i].family;
        const char *suffix = read_numbers(mark, &version);
        size_t letters = strspn(suffix, "abrc"), digits = strspn(suffix + letters, "0123456789");
        version.is_preview = letters > 0 && digits > 0;
        snprintf(version.text, sizeof version.text, "%s %d.%d.%d%.*s", makers[i].name,
                 version.major, version.minor, version.patch,
                 version.is_preview ? (int)(letters + digits) : 0, suffix);
        return version;
    }
    snprintf(version.text, sizeof version.text, "%.*s", (int)strcspn(banner, ",\n"), banner);
    return version;
}

/* As 40107 for 4.1.7. A preview counts as the release before it. */
static int64_t release_number(firn_mpi_version version)
{
    return (version.major * INT64_C(100) + version.minor) * 100 + version.patch -
           version.is_preview;
}

bool firn_mpi_ignores_serialized(const char *library)
{
    firn_mpi_version version = firn_mpi_version_parse(library);
    int64_t number = release_number(version);
    return version.family == FIRN_OPEN_MPI && number < (version.major < 5 ? 40107 : 50004);
}

static bool are_strangers(firn_mpi_version one, firn_mpi_version other)
{
    return one.family != other.family && one.family != FIRN_OTHER_MPI &&
           other.family != FIRN_OTHER_MPI;
}

/* Open MPI has kept its binary interface since 3.0, but an older library may lack symbols. */
firn_status firn_mpi_check_loaded(const char *built, const char *loaded, firn_error *err)
{
    firn_mpi_version wanted = firn_mpi_version_parse(built), found = firn_mpi_version_parse(loaded);
    if (are_strangers(wanted, found) ||
        (found.family == FIRN_OPEN_MPI && found.major < wanted.major))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "firn was built with %s but has loaded %s: put the first on "
                         "LD_LIBRARY_PATH (load its module), or build firn again with the second",
                         built, loaded);
    return FIRN_OK;
}

firn_status firn_mpi_check_launcher(const char *launcher, const char *library, firn_error *err)
{
    firn_mpi_version found = firn_mpi_version_parse(launcher);
    firn_mpi_version wanted = firn_mpi_version_parse(library);
    bool both_open = found.family == FIRN_OPEN_MPI && wanted.family == FIRN_OPEN_MPI;
    if (are_strangers(wanted, found) || (both_open && found.major != wanted.major))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the mpirun on PATH belongs to %s, but firn uses %s: put the mpirun of "
                         "that MPI first on PATH, or build firn again with the other",
                         found.text, wanted.text);
    return FIRN_OK;
}

firn_status firn_mpi_check_known_faults(const char *library, firn_error *err)
{
    firn_mpi_version version = firn_mpi_version_parse(library);
    int64_t number = release_number(version);
    if (version.family != FIRN_OPEN_MPI || number < 40003 || number >= 40102)
        return FIRN_OK;
    return firn_fail(
        err, FIRN_BAD_INPUT,
        "%s %s in large broadcasts on InfiniBand%s: use Open MPI 4.1.7, or 5.0.4 or later, or "
        "keep off InfiniBand with mpirun --mca pml ob1 --mca btl self,vader,tcp",
        version.text, number == 40003 ? "is known to crash" : "may crash",
        number == 40003 ? "" : ", as 4.0.3 does");
}

/* A driver runs every toolkit of its own major version, and all older ones. */
firn_status firn_cuda_check_driver(int driver, int toolkit, firn_error *err)
{
    if (driver == 0)
        return firn_fail(err, FIRN_DEVICE_ERROR,
                         "there is no NVIDIA driver: run on a node that has a GPU, and start a "
                         "container with --nv or --gpus all");
    if (driver / 1000 < toolkit / 1000)
        return firn_fail(err, FIRN_DEVICE_ERROR,
                         "the driver supports CUDA %d.%d, but firn was built with CUDA %d.%d: "
                         "update the driver, or build firn again with CUDA %d",
                         driver / 1000, driver % 1000 / 10, toolkit / 1000, toolkit % 1000 / 10,
                         driver / 1000);
    return FIRN_OK;
}
