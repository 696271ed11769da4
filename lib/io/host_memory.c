#include "io/host_memory.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/math.h"
#include "base/number.h"
#include "base/text.h"

/* A file that is absent or says "max" sets no limit. */
static int64_t read_limit(const char *root, const char *controller, const char *group,
                          const char *name)
{
    char path[PATH_MAX], text[32];
    int length = snprintf(path, sizeof path, "%s%s%s/%s", root, controller, group, name);
    FILE *file = length < (int)sizeof path ? fopen(path, "re") : NULL;
    if (!file)
        return INT64_MAX;
    long long limit = fgets(text, sizeof text, file) ? strtoll(text, NULL, 10) : 0;
    (void)fclose(file);
    return limit > 0 ? limit : INT64_MAX;
}

/* Schedulers limit a parent of the process's group, and a container sees its group as the root. */
static int64_t lowest_limit_upwards(const char *root, bool version_2, char *group)
{
    int64_t limit = INT64_MAX;
    for (;;) {
        if (version_2) {
            limit = firn_least(limit, read_limit(root, "", group, "memory.max"));
            limit = firn_least(limit, read_limit(root, "", group, "memory.high"));
        } else {
            limit = firn_least(limit, read_limit(root, "/memory", group, "memory.limit_in_bytes"));
        }
        char *slash = strrchr(group, '/');
        if (!slash)
            return limit;
        *slash = '\0';
    }
}

int64_t firn_cgroup_limit_bytes(const char *list_path, const char *root)
{
    FILE *list = fopen(list_path, "re");
    if (!list)
        return INT64_MAX;
    int64_t limit = INT64_MAX;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, list)) { /* number:controllers:group */
        char *rest = line;
        (void)strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (group && (controllers[0] == '\0' || strstr(controllers, "memory")))
            limit = firn_least(limit, lowest_limit_upwards(root, controllers[0] == '\0', group));
    }
    (void)fclose(list);
    return limit;
}

int64_t firn_host_memory_bytes(void)
{
    int64_t machine = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return firn_least(machine, firn_cgroup_limit_bytes("/proc/self/cgroup", "/sys/fs/cgroup"));
}

static double number_in(const char *variable)
{
    const char *text = getenv(variable);
    int64_t value = 0;
    return text && firn_parse_integer(text, strlen(text), &value) ? (double)value : 0;
}

int64_t firn_host_memory_allowance_bytes(void)
{
    /* Slurm sets one of these. 0 stands for all of the node. */
    double mebibytes = fmax(number_in("SLURM_MEM_PER_NODE"),
                            fmax(number_in("SLURM_MEM_PER_CPU") * number_in("SLURM_CPUS_ON_NODE"),
                                 number_in("SLURM_MEM_PER_GPU") * number_in("SLURM_GPUS_ON_NODE")));
    double bytes = (double)firn_host_memory_bytes();
    if (mebibytes > 0)
        bytes = fmin(bytes, mebibytes * (1 << 20));
    struct rlimit space;
    if (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY)
        bytes = fmin(bytes, (double)space.rlim_cur);
    return (int64_t)bytes;
}

firn_status firn_host_memory_check(const char *work, double bytes, const char *remedy,
                                   firn_error *err)
{
    double available = (double)firn_host_memory_bytes();
    if (bytes <= available)
        return FIRN_OK;
    return firn_fail(err, FIRN_NO_MEMORY, "%s needs %s of memory, but there are %s; %s", work,
                     firn_describe_bytes(bytes).text, firn_describe_bytes(available).text, remedy);
}

firn_status firn_host_memory_check_maps(const char *work, double map_count, int box_px,
                                        firn_error *err)
{
    return firn_host_memory_check(work, map_count * sizeof(float) * box_px * box_px * box_px,
                                  "use a smaller box, or a larger machine", err);
}
