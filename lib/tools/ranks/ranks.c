#include "tools/ranks/ranks.h"

#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "backend/several.h"
#include "base/buffer.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cpu/cpu.h"
#include "gpu/gpu.h"
#include "job/log.h"
#include "parallel/hosts.h"
#include "parallel/placement.h"

/* All that CUDA shows this process or, if CUDA_VISIBLE_DEVICES is not set and Slurm or PBS has
 * granted the job only some of them, those. Arrays are by the id that --gpu uses, unless an
 * automatic placement has left out cards that firn cannot use. */
typedef struct {
    int count;
    int ordinal[FIRN_MOST_DEVICES], id[FIRN_MOST_DEVICES];
    firn_gpu_facts facts[FIRN_MOST_DEVICES];
} usable_gpus;

/* A rank's line in the table. */
typedef struct {
    char host_name[72];
    int cramped_cores; /* those it is bound to, if they are too few */
    char devices[640];
    char left_out[640]; /* the first card that was, and why */
} row;

struct firn_ranks {
    firn_ranks_request request;
    firn_team *team;
    usable_gpus gpus;
    firn_pool pool;
    firn_visible_gpus *views;          /* [rank] */
    row *rows;                         /* [rank] */
    double *peaks;                     /* [rank] */
    firn_gpu_choice *choices;          /* [worker] */
    firn_worker_placement *placements; /* [worker] */
};

static int first_worker(const firn_ranks *ranks)
{
    return ranks->request.leader_works ? FIRN_LEADER : firn_team_first_worker(ranks->team);
}

static int worker_count(const firn_ranks *ranks)
{
    return ranks->team->size - first_worker(ranks);
}

/* Negative for a leader that does not work. */
static int worker_index(const firn_ranks *ranks)
{
    return ranks->team->rank - first_worker(ranks);
}

/* ---- The GPUs that this process may use ---- */

static firn_status find_grant(const char *host_name, uint64_t *grant, firn_error *err)
{
    const char *step = getenv("SLURM_STEP_GPUS"), *slurm = step ? step : getenv("SLURM_JOB_GPUS");
    const char *pbs_path = getenv("PBS_GPUFILE");
    *grant = 0;
    if (getenv("CUDA_VISIBLE_DEVICES"))
        return FIRN_OK;
    if (slurm) {
        *grant = firn_placement_slurm_grant(slurm);
    } else if (pbs_path && firn_file_exists(pbs_path)) {
        char *text = NULL;
        size_t size = 0;
        FIRN_TRY(firn_file_read(pbs_path, &text, &size, err));
        *grant = firn_placement_pbs_grant(text, host_name);
        free(text);
    }
    return FIRN_OK;
}

/* A control group may have hidden the other devices already, and then the numbers do not apply. */
static void keep_granted(uint64_t grant, usable_gpus *gpus)
{
    if (grant == 0 || (gpus->count < FIRN_MOST_DEVICES && grant >> gpus->count != 0))
        return;
    usable_gpus all = *gpus;
    gpus->count = 0;
    for (int i = 0; i < all.count; i++) {
        int place = 0;
        for (int j = 0; j < all.count; j++)
            place += all.facts[j].bus_address < all.facts[i].bus_address ||
                     (all.facts[j].bus_address == all.facts[i].bus_address && j < i);
        if (grant >> place & 1) {
            gpus->ordinal[gpus->count] = all.ordinal[i];
            gpus->facts[gpus->count++] = all.facts[i];
        }
    }
}

/* Fails unless there is one. */
static firn_status find_gpus(const char *host_name, usable_gpus *gpus, firn_error *err)
{
    int count = 0;
    uint64_t grant = 0;
    FIRN_TRY(firn_gpu_count(&count, err));
    gpus->count = count < FIRN_MOST_DEVICES ? count : FIRN_MOST_DEVICES;
    for (int i = 0; i < gpus->count; i++) {
        gpus->ordinal[i] = i;
        FIRN_TRY(firn_gpu_describe(i, &gpus->facts[i], err));
    }
    FIRN_TRY(find_grant(host_name, &grant, err));
    keep_granted(grant, gpus);
    for (int i = 0; i < gpus->count; i++)
        gpus->id[i] = i;
    return FIRN_OK;
}

/* Leaves out the cards that cannot run firn, such as an old one for the display. Fails if that is
 * all of them. */
static firn_status keep_capable(usable_gpus *gpus, row *own, firn_error *err)
{
    int kept = 0;
    for (int i = 0; i < gpus->count; i++) {
        if (firn_gpu_check(&gpus->facts[i], err) == FIRN_OK) {
            gpus->ordinal[kept] = gpus->ordinal[i];
            gpus->id[kept] = i;
            gpus->facts[kept++] = gpus->facts[i];
        } else if (!own->left_out[0]) {
            snprintf(own->left_out, sizeof own->left_out, "GPU %d of %s is left out: %.500s", i,
                     own->host_name, err->message);
        }
    }
    gpus->count = kept;
    if (kept > 0)
        return FIRN_OK;
    firn_error_context(err, "--gpu: no card of this host can be used");
    return FIRN_DEVICE_ERROR;
}

/* FNV-1a. */
static uint64_t hash_text(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return hash;
}

static firn_visible_gpus view_gpus(const usable_gpus *gpus, int host)
{
    firn_visible_gpus view = {.host = host, .device_count = gpus->count};
    for (int i = 0; i < gpus->count; i++)
        view.identity[i] = hash_text(gpus->facts[i].uuid);
    return view;
}

/* Fails with a message that lists them. */
static firn_status refuse_gpu(const usable_gpus *gpus, const char *value, int id, firn_error *err)
{
    firn_text list = {0};
    for (int i = 0; i < gpus->count; i++)
        firn_text_printf(&list, "%s%d (%s)", i > 0 ? ", " : "", i, gpus->facts[i].name);
    firn_error_set(err,
                   "--gpu %s: there is no device %d; this host has %s. The devices that a "
                   "scheduler or CUDA_VISIBLE_DEVICES grants count from 0; --gpu without a value "
                   "shares them out",
                   value, id, firn_text_string(&list));
    firn_text_free(&list);
    return FIRN_BAD_INPUT;
}

/* ---- Placement ---- */

static firn_status look_around(firn_ranks *ranks, firn_error *err)
{
    const firn_team *team = ranks->team;
    const char *value = ranks->request.gpu;
    FIRN_TRY(FIRN_TAKE(&ranks->pool, ranks->views, team->size, err));
    FIRN_TRY(FIRN_TAKE(&ranks->pool, ranks->rows, team->size, err));
    FIRN_TRY(FIRN_TAKE(&ranks->pool, ranks->peaks, team->size, err));
    FIRN_TRY(FIRN_TAKE(&ranks->pool, ranks->choices, worker_count(ranks), err));
    FIRN_TRY(FIRN_TAKE(&ranks->pool, ranks->placements, worker_count(ranks), err));
    char *host_name = ranks->rows[team->rank].host_name;
    gethostname(host_name, sizeof ranks->rows->host_name - 1);
    if (value && worker_index(ranks) >= 0 && firn_placement_wants_gpu(value, worker_index(ranks)))
        FIRN_TRY(find_gpus(host_name, &ranks->gpus, err));
    if (ranks->gpus.count > 0 && firn_placement_is_automatic(value))
        FIRN_TRY(keep_capable(&ranks->gpus, &ranks->rows[team->rank], err));
    ranks->views[team->rank] = view_gpus(&ranks->gpus, team->host[team->rank]);
    return FIRN_OK;
}

/* Collective. */
static firn_status place_on_gpus(firn_ranks *ranks, firn_error *err)
{
    firn_team *team = ranks->team;
    const char *value = ranks->request.gpu;
    int count = worker_count(ranks), unseen_id = 0;
    firn_hosts_gather(team, ranks->views, sizeof *ranks->views);
    int refused = firn_placement_choose(value, ranks->views + first_worker(ranks), count,
                                        ranks->request.thread_count, ranks->choices, &unseen_id);
    if (refused >= 0) {
        firn_status own = refused == worker_index(ranks)
                              ? refuse_gpu(&ranks->gpus, value, unseen_id, err)
                              : FIRN_OK;
        return team->agree(team, "choosing the GPUs", own, err);
    }
    for (int w = 0; w < count; w++) {
        const firn_gpu_choice *choice = &ranks->choices[w];
        ranks->placements[w] = (firn_worker_placement){.gpu_count = choice->device_count,
                                                       .first_sharer = choice->first_sharer,
                                                       .sole_user = choice->device_count == 1 &&
                                                                    choice->sharing_count[0] == 1};
    }
    if (firn_placement_is_automatic(value) && value[0] != '\0')
        firn_log_note("--gpu %s does not end in a device number, so devices are chosen "
                      "automatically",
                      value);
    return FIRN_OK;
}

/* ---- The table ---- */

static int allowed_cores(pid_t process)
{
    cpu_set_t cores;
    return sched_getaffinity(process, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
}

/* Open MPI binds each rank to one core unless there are more than two ranks. OpenMP's own binding
 * narrows the main thread too, but gives the other threads cores of their own. */
static int cramped_cores(const firn_ranks *ranks)
{
    int cores = omp_get_num_places() > 0 ? omp_get_num_procs() : allowed_cores(0);
    bool scheduled = getenv("SLURM_STEP_ID") != NULL;
    bool launched = ranks->team->size > 1 || getenv("OMPI_COMM_WORLD_SIZE");
    bool narrowed = scheduled || (launched && cores < allowed_cores(getppid()));
    return narrowed && cores < ranks->request.thread_count ? cores : 0;
}

static void fill_row(const firn_ranks *ranks, row *own)
{
    const firn_gpu_choice *choice = &ranks->choices[worker_index(ranks)];
    firn_text text = {0};
    for (int i = 0; i < choice->device_count; i++) {
        const firn_gpu_facts *facts = &ranks->gpus.facts[choice->id[i]];
        firn_text_printf(&text, "%sGPU %d (%s, %.12s", i > 0 ? ", " : "",
                         ranks->gpus.id[choice->id[i]], facts->name, facts->uuid);
        if (choice->sharing_count[i] > 1)
            firn_text_printf(&text, ", shared by %d", choice->sharing_count[i]);
        firn_text_printf(&text, ")");
    }
    snprintf(own->devices, sizeof own->devices, "%s",
             choice->device_count > 0 ? firn_text_string(&text) : "CPU");
    firn_text_free(&text);
    own->cramped_cores = cramped_cores(ranks);
}

/* Collective. */
static void print_table(const firn_ranks *ranks)
{
    firn_team *team = ranks->team;
    int threads = ranks->request.thread_count, cramped = -1;
    if (worker_index(ranks) >= 0)
        fill_row(ranks, &ranks->rows[team->rank]);
    firn_hosts_gather(team, ranks->rows, sizeof *ranks->rows);
    firn_log_line(" %4s  %-20s %7s  %s", "Rank", "Host", "Threads", "Device");
    for (int rank = 0; rank < team->size; rank++) {
        const row *r = &ranks->rows[rank];
        firn_log_line(" %4d  %-20s %7d  %s", rank, r->host_name, threads,
                      rank < first_worker(ranks) ? "none (leader)" : r->devices);
        cramped = cramped < 0 && r->cramped_cores > 0 ? rank : cramped;
    }
    for (int rank = 0; rank < team->size; rank++) {
        const char *note = ranks->rows[rank].left_out;
        if (note[0] && (rank == 0 || strcmp(note, ranks->rows[rank - 1].left_out) != 0))
            firn_log_note("%s", note);
    }
    if (cramped < 0)
        return;
    int cores = ranks->rows[cramped].cramped_cores;
    firn_log_warning("the launcher has bound the %d threads (--j) of rank %d to %d core%s, which "
                     "slows the job: use mpirun --bind-to none, or srun --cpus-per-task %d",
                     threads, cramped, cores, cores > 1 ? "s" : "", threads);
}

firn_status firn_ranks_place(const firn_ranks_request *request, firn_team *team, firn_ranks **out,
                             firn_error *err)
{
    *out = NULL;
    firn_ranks *ranks = NULL;
    firn_status own = FIRN_ALLOCATE(ranks, 1, err);
    if (own == FIRN_OK) {
        ranks->request = *request;
        ranks->team = team;
        own = look_around(ranks, err);
    }
    firn_status status = team->agree(team, "looking for devices", own, err);
    status = status != FIRN_OK ? status : own;
    if (status == FIRN_OK && request->gpu)
        status = place_on_gpus(ranks, err);
    if (status != FIRN_OK) {
        firn_ranks_free(ranks);
        return status;
    }
    print_table(ranks);
    *out = ranks;
    return FIRN_OK;
}

void firn_ranks_free(firn_ranks *ranks)
{
    if (ranks)
        firn_pool_release(&ranks->pool);
    free(ranks);
}

/* ---- Devices ---- */

static firn_status open_gpus(const firn_ranks *ranks, const firn_gpu_choice *choice,
                             firn_device **out, firn_error *err)
{
    const firn_ranks_request *request = &ranks->request;
    firn_device *devices[FIRN_MOST_DEVICES] = {0};
    for (int i = 0; i < choice->device_count; i++) {
        firn_gpu_options options = {.ordinal = ranks->gpus.ordinal[choice->id[i]],
                                    .thread_count =
                                        (request->thread_count + i) / choice->device_count,
                                    .sharing_count = choice->sharing_count[i],
                                    .max_bytes = request->max_gpu_bytes,
                                    .spare_bytes = request->spare_gpu_bytes};
        firn_status status = firn_gpu_open(&options, &devices[i], err);
        if (status == FIRN_OK)
            continue;
        while (i-- > 0)
            devices[i]->backend->close(devices[i]);
        return status;
    }
    *out = devices[0];
    return choice->device_count > 1 ? firn_several_open(devices, choice->device_count, out, err)
                                    : FIRN_OK;
}

static firn_status open_device(void *context, firn_device **out, firn_error *err)
{
    const firn_ranks *ranks = context;
    const firn_gpu_choice *choice = &ranks->choices[worker_index(ranks)];
    *out = NULL;
    return choice->device_count > 0 ? open_gpus(ranks, choice, out, err)
                                    : firn_cpu_open(ranks->request.thread_count, out, err);
}

firn_device_opener firn_ranks_device_opener(firn_ranks *ranks)
{
    return (firn_device_opener){ranks, open_device, ranks->request.gpu ? ranks->placements : NULL};
}

firn_status firn_ranks_work(const char *gpu, int thread_count, firn_team *team,
                            firn_status (*work)(void *context, firn_device *device,
                                                firn_error *err),
                            void *context, firn_error *err)
{
    firn_ranks_request request = {.gpu = gpu, .thread_count = thread_count, .leader_works = true};
    firn_ranks *ranks = NULL;
    firn_device *device = NULL;
    FIRN_TRY(firn_ranks_place(&request, team, &ranks, err));
    firn_status status =
        team->agree(team, "opening the devices", open_device(ranks, &device, err), err);
    if (status == FIRN_OK)
        status = work(context, device, err);
    if (device)
        device->backend->close(device);
    firn_ranks_free(ranks);
    return status;
}

void firn_ranks_log_memory(firn_ranks *ranks)
{
    if (ranks->team->size == 1)
        return;
    ranks->peaks[ranks->team->rank] = firn_peak_memory_bytes();
    firn_hosts_gather(ranks->team, ranks->peaks, sizeof *ranks->peaks);
    double largest = 0, total = ranks->peaks[FIRN_LEADER];
    for (int rank = 1; rank < ranks->team->size; rank++) {
        largest = fmax(largest, ranks->peaks[rank]);
        total += ranks->peaks[rank];
    }
    firn_log_line(" Peak host memory of the largest follower= %s; of all ranks= %s",
                  firn_describe_bytes(largest).text, firn_describe_bytes(total).text);
}
