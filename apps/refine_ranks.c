#include "apps/refine_ranks.h"

#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"
#include "cpu/cpu.h"
#include "gpu/gpu.h"
#include "refine/log.h"
#include "refine/placement.h"

struct firn_ranks {
    const firn_settings *settings;
    firn_team *team;
    char host_name[256];
    int *hosts;     /* [rank] */
    double *values; /* [rank]: the result of gather */
};

/* Collective. */
static void gather(firn_ranks *ranks, double value)
{
    firn_team *team = ranks->team;
    for (int rank = 0; rank < team->size; rank++)
        ranks->values[rank] = rank == team->rank ? value : 0;
    team->sum(team, ranks->values, team->size);
}

static firn_workers workers_of(const firn_ranks *ranks)
{
    return (firn_workers){firn_team_worker_count(ranks->team),
                          ranks->hosts + firn_team_first_worker(ranks->team)};
}

static int worker_index(const firn_ranks *ranks)
{
    return ranks->team->rank - firn_team_first_worker(ranks->team);
}

/* ---- The survey ---- */

/* FNV-1a, cut to the 53 bits that a double holds. */
static double hash_name(const char *name)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 0x100000001b3;
    return (double)(hash >> 11);
}

/* A host's number is the lowest rank on it. */
static void find_hosts(firn_ranks *ranks)
{
    gethostname(ranks->host_name, sizeof ranks->host_name - 1);
    gather(ranks, hash_name(ranks->host_name));
    for (int rank = 0; rank < ranks->team->size; rank++)
        while (ranks->values[ranks->hosts[rank]] != ranks->values[rank])
            ranks->hosts[rank]++;
}

static int allowed_cores(pid_t process)
{
    cpu_set_t cores;
    return sched_getaffinity(process, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
}

/* Open MPI binds each rank to one core unless there are more than two ranks. OpenMP's own binding
 * narrows the main thread too, but gives the other threads cores of their own. */
static void warn_of_binding(firn_ranks *ranks)
{
    int cores = omp_get_num_places() > 0 ? omp_get_num_procs() : allowed_cores(0);
    int threads = ranks->settings->thread_count;
    bool launched = ranks->team->size > 1 || getenv("OMPI_COMM_WORLD_SIZE");
    bool cramped = launched && firn_team_works(ranks->team) && cores < threads &&
                   cores < allowed_cores(getppid());
    gather(ranks, cramped ? cores : 0);
    for (int rank = 0; rank < ranks->team->size; rank++) {
        if (ranks->values[rank] == 0)
            continue;
        firn_log_warning(
            "the launcher has bound the %d threads (--j) of rank %d to %.0f core%s, "
            "which slows the job: use mpirun --bind-to none, or srun --cpus-per-task %d",
            threads, rank, ranks->values[rank], ranks->values[rank] > 1 ? "s" : "", threads);
        return;
    }
}

static void warn_of_idle_devices(const firn_ranks *ranks)
{
    const char *value = ranks->settings->gpu;
    if (firn_placement_is_automatic(value) && value[0] != '\0')
        firn_log_note("--gpu %s does not end in a device number, so devices are chosen "
                      "automatically",
                      value);
    firn_text ids = {0};
    int count = firn_placement_list_idle(value, workers_of(ranks), &ids);
    if (count > 0)
        firn_log_warning("--gpu %s: no work goes to device%s %s, because a process drives one GPU; "
                         "run firn_refine_mpi with a follower for each device, and one rank more "
                         "for the leader",
                         value, count > 1 ? "s" : "", firn_text_string(&ids));
    firn_text_free(&ids);
}

firn_status firn_ranks_survey(const firn_settings *settings, firn_team *team, firn_ranks **out,
                              firn_error *err)
{
    *out = NULL;
    firn_ranks *ranks = NULL;
    firn_status own = FIRN_ALLOCATE(ranks, 1, err);
    if (own == FIRN_OK)
        own = FIRN_ALLOCATE(ranks->hosts, team->size, err);
    if (own == FIRN_OK)
        own = FIRN_ALLOCATE(ranks->values, team->size, err);
    firn_status status = team->agree(team, "starting", own, err);
    if (own != FIRN_OK || status != FIRN_OK) {
        firn_ranks_free(ranks);
        return status != FIRN_OK ? status : own;
    }

    ranks->settings = settings;
    ranks->team = team;
    find_hosts(ranks);
    warn_of_binding(ranks);
    if (settings->gpu && firn_team_leads(team))
        warn_of_idle_devices(ranks);
    *out = ranks;
    return FIRN_OK;
}

void firn_ranks_free(firn_ranks *ranks)
{
    if (!ranks)
        return;
    free(ranks->hosts);
    free(ranks->values);
    free(ranks);
}

int firn_ranks_workers_on_host(const firn_ranks *ranks)
{
    return firn_team_works(ranks->team)
               ? firn_workers_on_host(workers_of(ranks), worker_index(ranks))
               : 1;
}

/* ---- Devices ---- */

/* A follower's log is silent, but only the follower knows its device. */
static void print_device(const firn_ranks *ranks, const firn_device *device, const char *remark)
{
    if (firn_team_leads(ranks->team)) {
        firn_log_line(" Device= %s%s", device->description, remark);
    } else if (ranks->settings->verbosity > 0) {
        printf(" Rank %d on %s: device= %s%s\n", ranks->team->rank, ranks->host_name,
               device->description, remark);
        fflush(stdout);
    }
}

static firn_status open_cpu(void *context, firn_device **out, firn_error *err)
{
    const firn_ranks *ranks = context;
    FIRN_TRY(firn_cpu_open(ranks->settings->thread_count, out, err));
    print_device(ranks, *out, "");
    return FIRN_OK;
}

static firn_status open_gpu(void *context, firn_device **out, firn_error *err)
{
    const firn_ranks *ranks = context;
    const firn_settings *settings = ranks->settings;
    int device_count = 0;
    *out = NULL;
    FIRN_TRY(firn_gpu_count(&device_count, err));

    firn_seat seat =
        firn_placement_seat(settings->gpu, workers_of(ranks), worker_index(ranks), device_count);
    firn_gpu_options options = {.ordinal = seat.device,
                                .thread_count = settings->thread_count,
                                .sharing_count = seat.sharing_count,
                                .max_bytes = settings->max_gpu_bytes,
                                .spare_bytes = settings->spare_gpu_bytes};
    FIRN_TRY(firn_gpu_open(&options, out, err));

    char remark[96];
    snprintf(remark, sizeof remark, "; visible GPUs= %d; ranks on this one= %d", device_count,
             seat.sharing_count);
    print_device(ranks, *out, remark);
    return FIRN_OK;
}

firn_device_opener firn_ranks_device_opener(firn_ranks *ranks)
{
    return (firn_device_opener){ranks, ranks->settings->gpu ? open_gpu : open_cpu};
}

void firn_ranks_log_memory(firn_ranks *ranks)
{
    if (ranks->team->size == 1)
        return;
    gather(ranks, firn_peak_memory_bytes());
    double largest = 0, total = ranks->values[FIRN_LEADER];
    for (int rank = 1; rank < ranks->team->size; rank++) {
        largest = fmax(largest, ranks->values[rank]);
        total += ranks->values[rank];
    }
    firn_log_line(" Peak host memory of the largest follower= %s; of all ranks= %s",
                  firn_describe_bytes(largest).text, firn_describe_bytes(total).text);
}
