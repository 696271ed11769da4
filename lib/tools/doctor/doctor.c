#include "tools/doctor/doctor.h"

#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "gpu/gpu.h"
#include "parallel/hosts.h"
#include "parallel/launch.h"
#include "parallel/placement.h"
#include "parallel/versions.h"
#include "tools/program/outcome.h"
#include "tools/program/program.h"
#include "tools/program/team_check.h"

typedef enum { PASSED, NOTED, WARNED, FAILED, VERDICT_COUNT } verdict;

typedef struct {
    const firn_doctor_settings *settings;
    firn_team *team;
    char host_name[128];
    bool examines_itself;      /* each rank now has findings of its own */
    int counts[VERDICT_COUNT]; /* of what this rank has printed */
} doctor;

/* Plain bytes, so that it can be sent. An empty topic ends a rank's findings. */
typedef struct {
    verdict verdict;
    char topic[16], text[1000];
} finding;

/* ---- Reporting ---- */

static void print_finding(doctor *d, const finding *found)
{
    static const char *const words[VERDICT_COUNT] = {"ok", "note", "WARNING", "FAILED"};
    d->counts[found->verdict]++;
    firn_log_line("%-7s  %-9s  %s", words[found->verdict], found->topic, found->text);
}

/* Only the leader prints. What one rank alone has found is sent there, and finish_telling must
 * follow. */
FIRN_PRINTF(4, 5)
static void say(doctor *d, verdict kind, const char *topic, const char *text, ...)
{
    finding found = {.verdict = kind};
    snprintf(found.topic, sizeof found.topic, "%s", topic);
    int length = d->examines_itself && d->team->size > 1
                     ? snprintf(found.text, sizeof found.text, "rank %d on %s: ", d->team->rank,
                                d->host_name)
                     : 0;
    va_list arguments;
    va_start(arguments, text);
    vsnprintf(found.text + length, sizeof found.text - (size_t)length, text, arguments);
    va_end(arguments);
    if (firn_team_leads(d->team) || !d->examines_itself)
        print_finding(d, &found);
    else
        d->team->send(d->team, FIRN_LEADER, &found, sizeof found);
}

/* Collective. The leader prints the followers' findings in their order. */
static void finish_telling(doctor *d)
{
    firn_team *team = d->team;
    finding found = {0};
    if (!firn_team_leads(team))
        team->send(team, FIRN_LEADER, &found, sizeof found);
    for (int rank = 1; firn_team_leads(team) && rank < team->size;) {
        team->receive(team, rank, &found, sizeof found);
        if (found.topic[0])
            print_finding(d, &found);
        else
            rank++;
    }
}

/* ---- MPI ---- */

static void examine_library(doctor *d)
{
    firn_error err;
    const firn_team *team = d->team;
    if (!team->built_with)
        say(d, NOTED, "MPI", "built without MPI: install it and build again to use several ranks");
    else if (firn_team_check_software(d->team, &err) != FIRN_OK)
        say(d, FAILED, "MPI", "%s", err.message);
    else if (firn_mpi_check_known_faults(team->runs_with, &err) != FIRN_OK)
        say(d, WARNED, "MPI", "%s", err.message);
    else
        say(d, PASSED, "MPI", "built with %s, runs with %s", team->built_with, team->runs_with);
    if (team->built_with && firn_mpi_ignores_serialized(team->runs_with))
        say(d, NOTED, "threads",
            "%s is safe over UCX only with MPI_THREAD_MULTIPLE, which firn asks for. If UCX was "
            "built without --enable-mt, it then steps aside for TCP: should InfiniBand be slow, "
            "use Open MPI 4.1.7, or 5.0.4 or later",
            team->runs_with);
}

static void examine_mpirun_on_path(doctor *d)
{
    char banner[1024] = "";
    /* NOLINTNEXTLINE(cert-env33-c): the point is to see which program a shell finds */
    FILE *output = popen("mpirun --version 2>/dev/null", "r");
    if (output) {
        banner[fread(banner, 1, sizeof banner - 1, output)] = '\0';
        pclose(output);
    }
    firn_error err;
    if (!banner[0])
        say(d, WARNED, "launcher", "no working mpirun is on PATH: add that of %s, or use srun",
            d->team->runs_with);
    else if (firn_mpi_check_launcher(banner, d->team->runs_with, &err) != FIRN_OK)
        say(d, FAILED, "launcher", "%s", err.message);
    else
        say(d, PASSED, "launcher", "the mpirun on PATH belongs to %s",
            firn_mpi_version_parse(banner).text);
}

/* Gives whether the examination can go on. */
static bool examine_launcher(doctor *d)
{
    const firn_team *team = d->team;
    firn_launch launch = firn_launch_find();
    firn_error err;
    bool is_echo = false;
    if (firn_launch_check("firn_doctor", team, &is_echo, &err) != FIRN_OK) {
        say(d, FAILED, "launcher", "%s", err.message);
        return false;
    }
    int host_count = firn_hosts_count(team);
    if (team->size > 1)
        say(d, PASSED, "launcher", "%s started %d ranks on %d host%s",
            launch.name ? launch.name : "a launcher", team->size, host_count,
            host_count > 1 ? "s" : "");
    else if (team->built_with)
        examine_mpirun_on_path(d);
    return true;
}

static void examine_transfer(doctor *d, firn_transfer_kind transfer)
{
    const char *name = firn_transfer_name(transfer);
    double bytes = d->settings->megabytes * (1 << 20), seconds = 0;
    firn_error err;
    /* The small one also makes the connections, which the large one's time should not include. */
    firn_status status = firn_transfer_check(d->team, transfer, 512, &seconds, &err);
    if (status == FIRN_OK)
        status = firn_transfer_check(d->team, transfer, (size_t)bytes, &seconds, &err);
    double moved = transfer == FIRN_TRANSFER_GATHER ? bytes * (d->team->size - 1) : bytes;
    if (status == FIRN_OK)
        say(d, PASSED, name, "%s checked, %s/s", firn_describe_bytes(moved).text,
            firn_describe_bytes(moved / (seconds + 1e-9)).text);
    else
        say(d, FAILED, name, "%s", err.message);
}

static void examine_latency(doctor *d)
{
    enum { ROUNDS = 50 };
    d->team->enter(d->team, "timing small sums");
    double start_s = firn_clock_seconds();
    for (int round = 0; round < ROUNDS; round++) {
        double value = 1;
        d->team->sum(d->team, &value, 1);
    }
    say(d, NOTED, "latency", "%.0f microseconds for a sum of one number",
        (firn_clock_seconds() - start_s) / ROUNDS * 1e6);
}

static void examine_shared_memory(doctor *d)
{
    void *memory = d->team->share(d->team, 1);
    if (memory) {
        munmap(memory, 1);
        say(d, PASSED, "memory", "the ranks of each host can share memory");
    } else {
        say(d, WARNED, "memory",
            "the ranks of a host cannot share memory, so each keeps its own maps and images: run "
            "them in one container, with /proc mounted");
    }
}

static void examine_network(doctor *d)
{
    if (d->team->size == 1) {
        if (d->team->built_with)
            say(d, NOTED, "transfers", "not tested: run this with mpirun -n 3 or more");
        return;
    }
    for (firn_transfer_kind transfer = 0; transfer < FIRN_TRANSFER_COUNT; transfer++)
        if (firn_transfer_applies(d->team, transfer))
            examine_transfer(d, transfer);
    examine_latency(d);
    examine_shared_memory(d);
}

/* ---- Binding ---- */

/* OpenMP's own binding narrows the main thread, but gives the others cores of their own. */
static int count_cores(void)
{
    cpu_set_t cores;
    bool known = omp_get_num_places() == 0 && sched_getaffinity(0, sizeof cores, &cores) == 0;
    return known ? CPU_COUNT(&cores) : omp_get_num_procs();
}

static void examine_binding(doctor *d)
{
    const firn_team *team = d->team;
    int threads = d->settings->thread_count, cores = count_cores();
    int workers = firn_hosts_workers_here(team);
    long host_cores = sysconf(_SC_NPROCESSORS_ONLN);

    if (cores < threads && cores < host_cores)
        say(d, WARNED, "binding",
            "%d threads are bound to %d of %ld cores: use mpirun --bind-to none, or srun "
            "--cpus-per-task %d",
            threads, cores, host_cores, threads);
    else if ((long)workers * threads > host_cores)
        say(d, WARNED, "binding",
            "%d x %d threads share the host's %ld cores: lower --j, or start fewer ranks here",
            workers, threads, host_cores);
    else
        say(d, PASSED, "binding", "%d thread%s on %d of %ld cores", threads, threads > 1 ? "s" : "",
            cores, host_cores);
}

/* ---- GPUs ---- */

/* The cards that a rank sees. */
typedef struct {
    int count;
    firn_gpu_facts facts[FIRN_MOST_DEVICES];
} gpu_list;

/* A card in exclusive-process mode takes one process at a time, so only one rank opens each. */
static bool is_first_to_see(const firn_team *team, const gpu_list *lists, const char *uuid)
{
    for (int rank = 0; rank < team->rank; rank++)
        for (int i = 0; team->host[rank] == team->host[team->rank] && i < lists[rank].count; i++)
            if (strcmp(lists[rank].facts[i].uuid, uuid) == 0)
                return false;
    return true;
}

static void examine_gpu(doctor *d, int ordinal, const firn_gpu_facts *facts, verdict too_old)
{
    firn_error err;
    firn_status status = firn_gpu_check(facts, &err);
    if (status != FIRN_OK)
        say(d, status == FIRN_BAD_INPUT ? too_old : FAILED, "GPU",
            "device %d: %s. --gpu without device numbers leaves it out", ordinal, err.message);
    else if (firn_gpu_test(ordinal, &err) != FIRN_OK)
        say(d, FAILED, "GPU",
            "device %d, %s: %s. See with nvidia-smi whether it is full, faulty or held "
            "exclusively; leave it out with CUDA_VISIBLE_DEVICES",
            ordinal, facts->uuid, err.message);
    else
        say(d, PASSED, "GPU", "device %d, %s, %s, %s: the test kernel is right", ordinal,
            facts->name, firn_describe_bytes((double)facts->total_bytes).text, facts->uuid);
}

/* Collective, and tells nothing. A card that cannot be described is found again later. */
static gpu_list *list_gpus(firn_team *team)
{
    gpu_list *lists = NULL;
    firn_error err;
    firn_status status = FIRN_ALLOCATE(lists, team->size, &err);
    if (team->agree(team, "listing the GPUs", status, &err) != FIRN_OK || !lists) {
        free(lists);
        return NULL;
    }
    gpu_list *own = &lists[team->rank];
    while (firn_team_works(team) && own->count < FIRN_MOST_DEVICES &&
           firn_gpu_describe(own->count, &own->facts[own->count], &err) == FIRN_OK)
        own->count++;
    firn_hosts_gather(team, lists, sizeof *lists);
    return lists;
}

static void examine_cards(doctor *d, const gpu_list *lists, verdict absent)
{
    const gpu_list *own = &lists[d->team->rank];
    firn_error err;
    verdict too_old = absent;
    for (int i = 0; i < own->count; i++)
        if (firn_gpu_check(&own->facts[i], &err) == FIRN_OK)
            too_old = NOTED;
    for (int i = 0; i < own->count; i++)
        if (is_first_to_see(d->team, lists, own->facts[i].uuid))
            examine_gpu(d, i, &own->facts[i], too_old);
}

static void examine_gpus(doctor *d, const gpu_list *lists)
{
    verdict absent = d->settings->needs_gpu ? FAILED : NOTED;
    if (!firn_gpu_built()) {
        say(d, absent, "GPU", "built without CUDA: build again with nvcc on PATH to use GPUs");
        return;
    }
    int driver = 0, toolkit = 0, count = 0;
    firn_error err;
    firn_gpu_versions(&driver, &toolkit);
    if (firn_cuda_check_driver(driver, toolkit, &err) != FIRN_OK) {
        say(d, driver > 0 ? FAILED : absent, "driver", "%s", err.message);
        return;
    }
    say(d, PASSED, "driver", "supports CUDA %d.%d; firn was built with %d.%d", driver / 1000,
        driver % 1000 / 10, toolkit / 1000, toolkit % 1000 / 10);
    if (firn_gpu_count(&count, &err) != FIRN_OK)
        say(d, absent, "GPU", "%s. Ask the scheduler for one, as with sbatch --gres gpu:1",
            err.message);
    firn_gpu_facts facts;
    if (!lists)
        say(d, FAILED, "GPU", "there is no memory to list the devices");
    else if (lists[d->team->rank].count < count &&
             firn_gpu_describe(lists[d->team->rank].count, &facts, &err) != FIRN_OK)
        say(d, FAILED, "GPU", "%s", err.message);
    else
        examine_cards(d, lists, absent);
}

/* Collective. Gives every rank whether nothing failed. */
static bool examine(const firn_doctor_settings *settings, firn_team *team)
{
    doctor d = {.settings = settings, .team = team};
    gethostname(d.host_name, sizeof d.host_name - 1);
    firn_log_line("firn_doctor %s on %s", FIRN_VERSION, d.host_name);
    omp_set_num_threads(settings->thread_count);
    examine_library(&d);
    if (examine_launcher(&d)) {
        examine_network(&d);
        team->enter(team, "testing the GPUs");
        gpu_list *lists = list_gpus(team);
        d.examines_itself = true;
        if (firn_team_works(team)) {
            examine_binding(&d);
            examine_gpus(&d, lists);
        }
        finish_telling(&d);
        free(lists);
    }
    firn_log_line("Failures: %d. Warnings: %d.", d.counts[FAILED], d.counts[WARNED]);
    firn_error err = {0};
    firn_status own = d.counts[FAILED] > 0 ? FIRN_BAD_INPUT : FIRN_OK;
    return team->agree(team, "the verdict", own, &err) == FIRN_OK;
}

static int run(const firn_command *command, int argc, char **argv, firn_team *team)
{
    if (!firn_team_leads(team) || firn_launch_find().index > 0)
        firn_log_set_level(FIRN_LOG_NOTHING);
    firn_doctor_settings settings = {0};
    firn_parsed parsed;
    firn_error err;
    /* Other programs print their help when they have no arguments. */
    char *const plain[] = {argv[0], "--j", "1"};
    firn_status status = firn_options_parse(command, argc > 1 ? argc : 3, argc > 1 ? argv : plain,
                                            &settings, &parsed, &err);
    if (status == FIRN_OK && firn_options_answer(&parsed))
        return 0;
    status = team->agree(team, "reading the command line", status, &err);
    if (status == FIRN_OK)
        return examine(&settings, team) ? 0 : 1;
    if (firn_team_leads(team))
        firn_outcome_print_failure(status, &err);
    return 1;
}

int firn_doctor_main(const firn_command *command, int argc, char **argv)
{
    firn_team *team = NULL;
    firn_error err;
    firn_status status = firn_program_open_team(argc, argv, &team, &err);
    if (status != FIRN_OK) {
        firn_outcome_print_failure(status, &err);
        return 1;
    }
    int exit_code = run(command, argc, argv, team);
    firn_program_close_team(team);
    return exit_code;
}
