/* firn_exchange_timing: how long the steps of an iteration's exchange take, for the projection of
 * scripts/benchmark. Under mpirun it times the job's own code between ranks, without the GPUs'
 * part. Alone it times what a GPU does. Prints a line of JSON a size. */
#include <omp.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/options.h"
#include "gpu/gpu.h"
#include "mpi/mpi_team.h"
#include "parallel/dispatch.h"
#include "parallel/hosts.h"
#include "parallel/reduction.h"
#include "parallel/sparse_map.h"

enum { REPEATS = 3, MOST_VOLUMES = 64, RECORD_BYTES = 72, BATCH = 2560, BARRIERS = 100 };

typedef struct {
    const char *sizes;
    int box_px, class_count, particle_count, thread_count;
    double radius_px;
    bool halves;
} timing_args;

#define INTEGER(field) FIRN_INTEGER(timing_args, field)

/* clang-format off */
static const firn_option options[] = {
    {.name = "box", INTEGER(box_px), .required = true, .range = "[8, 1024]", .help = "Of the maps"},
    {.name = "radius", FIRN_REAL(timing_args, radius_px), .required = true, .unit = "pixels",
     .help = "Beyond which the maps are zero"},
    {.name = "sizes", FIRN_TEXT(timing_args, sizes), .required = true, .help = "Current sizes, as 40,64"},
    {.name = "K", INTEGER(class_count), .default_text = "1", .range = "[1, 32]", .help = "Classes"},
    {.name = "halves", FIRN_SWITCH(timing_args, halves), .help = "Each worker has one of two halves"},
    {.name = "particles", INTEGER(particle_count), .default_text = "1000000", .range = "[1, inf)",
     .help = "That the leader hands out"},
    {.name = "j", INTEGER(thread_count), .default_text = "1", .range = "[1, 1024]", .help = "Threads"},
    {0},
};
/* clang-format on */

static const firn_command command = {.name = "firn_exchange_timing",
                                     .summary = "Times the exchange between ranks",
                                     .options = options};

static timing_args args;
static firn_team *team;
static firn_error err;

static void check(firn_status status)
{
    if (status == FIRN_OK)
        return;
    fprintf(stderr, "ERROR: %s\n", err.message);
    exit(1);
}

static double all_ranks_clock(void)
{
    check(team->agree(team, "timing", FIRN_OK, &err));
    return firn_clock_seconds();
}

/* The first run only touches the memory. */
static double mean_seconds(void (*step)(void *), void *context)
{
    step(context);
    double start_s = all_ranks_clock();
    for (int i = 0; i < REPEATS; i++)
        step(context);
    return (all_ranks_clock() - start_s) / REPEATS;
}

/* ---- A GPU's part ---- */

typedef struct {
    firn_device *device;
    firn_sums *sums;
    firn_packed_ball ball;
    size_t piece_bytes;
    float *values;
    bool adds;
} device_trial;

static void move_pieces(void *context)
{
    const device_trial *t = context;
    const firn_backend *backend = t->device->backend;
    for (firn_ball_piece piece = {.ball = t->ball}; firn_ball_piece_next(&piece, t->piece_bytes);)
        check(t->adds ? backend->add_packed(t->device, t->sums, &piece, t->values, &err)
                      : backend->pack_sums(t->device, t->sums, &piece, t->values, &err));
}

static void time_device(firn_device *device, firn_sums *sums, float *values, int size)
{
    firn_packed_ball ball = firn_packed_ball_whole(firn_volume_grid_for(args.box_px, 2, size));
    size_t bytes = firn_packed_ball_bytes(ball), sets = args.halves ? 2 : 1;
    size_t round_bytes = firn_sum_round_bytes(bytes * sets * args.class_count, FIRN_PIECE_BYTES);
    device_trial t = {device, sums, ball, round_bytes / sets, values, false};
    check(device->backend->begin_iteration(device, size, &err));
    double pack_s = mean_seconds(move_pieces, &t);
    t.adds = true;
    printf("{\"size\": %d, \"bytes\": %zu, \"pack_s\": %g, \"add_s\": %g}\n", size, bytes, pack_s,
           mean_seconds(move_pieces, &t));
}

/* ---- Sums ---- */

/* A GPU's copies have their own time. Those that stand in for them only make the buffers as cold as
 * they would be, and their time is taken out. */
static struct {
    char *memory;
    size_t bytes, next;
    double seconds;
} far;

static void copy_far(const firn_ball_piece *piece, const void *from, void *to)
{
    size_t bytes = firn_ball_piece_floats(piece) * sizeof(float);
    double start_s = firn_clock_seconds();
    far.next = far.next + bytes > far.bytes ? bytes : far.next + bytes;
    char *place = far.memory + far.next - bytes;
    if (firn_hosts_count(team) == 1) /* between hosts, the stage within each has filled them */
        memcpy(to ? to : place, from ? from : place, bytes);
    far.seconds += firn_clock_seconds() - start_s;
}

/* A handle is the address of a flag. */
static bool holds_sums(firn_device *device, firn_sums *sums)
{
    (void)device;
    return *(bool *)sums;
}

static firn_status pack_sums(firn_device *device, firn_sums *sums, const firn_ball_piece *piece,
                             float *values, firn_error *error)
{
    (void)device, (void)sums, (void)error;
    copy_far(piece, NULL, values);
    return FIRN_OK;
}

static firn_status add_packed(firn_device *device, firn_sums *sums, const firn_ball_piece *piece,
                              const float *values, firn_error *error)
{
    (void)device, (void)sums, (void)error;
    copy_far(piece, values, NULL);
    return FIRN_OK;
}

/* On a cluster, the first eight classes have their owners on the first host. */
static int owner_of(const firn_load_balance *balance, int volume)
{
    if (args.halves)
        return 1 + (volume == 1 ? firn_load_balance_second_owner(balance) : 0);
    return 1 + (firn_hosts_count(team) > 1 ? volume / 8 : volume) % balance->count;
}

typedef struct {
    firn_reduction *reduction;
    firn_reduced_sums volumes;
    double bytes;
} sums_trial;

static void add_sums(void *context)
{
    sums_trial *t = context;
    t->bytes = 0;
    check(firn_reduction_add(t->reduction, &t->volumes, &t->bytes, &err));
}

/* Less the mean time of the workers' copies. */
static double time_adding(sums_trial *t)
{
    add_sums(t);
    far.seconds = 0;
    double seconds = mean_seconds(add_sums, t);
    team->sum(team, &far.seconds, 1);
    return seconds - far.seconds / (REPEATS + 1) / (team->size - 1);
}

/* Halves go to their own owners, and then the second's FSC to the first; or both go to the first.
 */
static void time_sums(firn_reduction *reduction, const firn_load_balance *balance, int size)
{
    bool holds[MOST_VOLUMES];
    firn_sums *handles[MOST_VOLUMES];
    int owners[MOST_VOLUMES], sets = args.halves ? 2 : 1;
    for (int v = 0; v < sets * args.class_count; v++) {
        holds[v] = !args.halves || v == (team->rank >= owner_of(balance, 1));
        handles[v] = (firn_sums *)&holds[v];
        owners[v] = owner_of(balance, v);
    }
    firn_volume_grid grid = firn_volume_grid_for(args.box_px, 2, size);
    sums_trial t = {
        reduction, {firn_packed_ball_whole(grid), sets, args.class_count, handles, owners}, 0};
    double sums_s = time_adding(&t), bytes = t.bytes, joined_s = 0, fsc_s = 0;
    if (args.halves) {
        owners[1] = owners[0];
        joined_s = time_adding(&t);
        holds[0] = false;
        holds[1] = team->rank == owner_of(balance, 1);
        t.volumes.ball = firn_packed_ball_unpadded(grid);
        fsc_s = time_adding(&t);
        bytes += t.bytes;
    }
    if (firn_team_leads(team))
        printf("{\"size\": %d, \"bytes\": %.0f, \"sums_s\": %g, \"fsc_s\": %g, \"joined_s\": %g",
               size, bytes, sums_s, fsc_s, joined_s);
}

/* ---- Maps and references ---- */

typedef struct {
    firn_sparse_route route;
    float *maps[MOST_VOLUMES];
    int owners[MOST_VOLUMES], map_count;
    size_t count;
} maps_trial;

static void publish_maps(void *context)
{
    const maps_trial *t = context;
    if (t->route.shared.memory)
        firn_sparse_publish(&t->route, t->owners, t->maps, t->map_count, t->count);
}

/* The part of that which the workers of a host share. far.memory has a packed map. */
static void unpack_maps(void *context)
{
    const maps_trial *t = context;
    int workers = firn_hosts_workers_here(team), share = firn_team_worker(team) % workers;
    for (int m = 0; m < t->map_count && firn_team_works(team); m++)
        firn_sparse_map_unpack(far.memory, t->count, share, workers, t->maps[m]);
}

static void fill_ball(int side, double radius, float *cube)
{
    int centre = side / 2, end = side - centre;
    for (int z = -centre; z < end; z++)
        for (int y = -centre; y < end; y++)
            for (int x = -centre; x < end; x++)
                *cube++ = x * x + y * y + z * z < radius * radius;
}

/* Cubes with a ball in them. A reference's half cube of complex numbers is as large as one. */
static void time_maps(const firn_load_balance *balance, int side, double radius)
{
    maps_trial t = {.map_count = args.halves ? 2 : args.class_count,
                    .count = (size_t)side * side * side};
    firn_shared shared = firn_hosts_share(team, t.count * t.map_count * sizeof(float));
    check(shared.memory ? FIRN_OK : firn_fail(&err, FIRN_NO_MEMORY, "no shared memory"));
    check(firn_sparse_route_open(team, t.count, t.map_count, &t.route, &err));
    for (int m = 0; m < t.map_count; m++) {
        t.owners[m] = owner_of(balance, m);
        t.maps[m] = (float *)shared.memory + m * t.count;
        if (team->rank == t.owners[m])
            fill_ball(side, radius, t.maps[m]);
    }
    double maps_s = mean_seconds(publish_maps, &t);
    firn_sparse_map_pack(t.maps[0], t.count, far.memory);
    all_ranks_clock();
    double unpacking_s = mean_seconds(unpack_maps, &t);
    if (firn_team_leads(team))
        printf(", \"maps_s\": %g, \"unpacking_s\": %g", maps_s, unpacking_s);
    firn_sparse_route_release(&t.route);
    firn_shared_release(&shared);
}

/* ---- Batches and barriers ---- */

typedef struct {
    firn_particle_queue *queue;
    firn_dispatch *dispatch;
} batches_trial;

/* The workers return each batch at once, so this is the least time in which the leader serves them.
 */
static void hand_out(void *context)
{
    const batches_trial *t = context;
    firn_particle_queue_reset(t->queue);
    firn_dispatch_begin(t->dispatch, args.particle_count);
    if (firn_team_leads(team)) {
        check(firn_dispatch_serve(t->dispatch, &err));
    } else {
        while (firn_dispatch_next(t->dispatch, 0).batch.count > 0)
            continue;
        firn_dispatch_leave(t->dispatch, false);
    }
    all_ranks_clock();
}

static double time_batches(const firn_load_balance *balance)
{
    int64_t count = args.particle_count, *order = NULL;
    char *records = NULL;
    firn_particles particles = {
        .count = count, .geometry_count = 1, .geometry_of_optics = &(int32_t){0}};
    check(FIRN_ALLOCATE(particles.optics_group, count, &err));
    check(FIRN_ALLOCATE(order, count, &err));
    check(FIRN_ALLOCATE(records, count * RECORD_BYTES, &err));
    for (int64_t id = 0; id < count; id++)
        order[id] = id;
    batches_trial t = {0};
    check(firn_particle_queue_create(&particles, order, FIRN_UNSPLIT, balance->count, &t.queue,
                                     &err));
    check(firn_dispatch_create(team, balance, t.queue, records, RECORD_BYTES, BATCH, &t.dispatch,
                               &err));
    check(firn_dispatch_send_records(t.dispatch, count, &err));
    double seconds = mean_seconds(hand_out, &t);
    firn_dispatch_free(t.dispatch);
    firn_particle_queue_free(t.queue);
    free(particles.optics_group);
    free(order);
    free(records);
    return seconds;
}

static void pass_barriers(void *unused)
{
    (void)unused;
    for (int i = 0; i < BARRIERS; i++)
        team->sum(team, &(double){1}, 1);
}

/* ---- The program ---- */

/* Gives 0 after the last. */
static int next_size(const char **text)
{
    char *end = NULL;
    long size = strtol(*text, &end, 10);
    *text = end + (*end == ',');
    return size > 0 && size <= args.box_px ? (int)size : 0;
}

static void time_one_gpu(void)
{
    firn_device *device = NULL;
    firn_sums *sums = NULL;
    firn_job_shape job = {.box_px = args.box_px, .padding = 2, .class_count = 1, .sums_count = 1};
    check(firn_gpu_open(&(firn_gpu_options){0}, &device, &err));
    check(device->backend->configure(device, &job, &err));
    check(device->backend->create_sums(device, &sums, &err));
    float *values = device->backend->host_allocate(device, FIRN_PIECE_BYTES);
    check(values ? FIRN_OK : firn_fail(&err, FIRN_NO_MEMORY, "out of host memory"));
    for (int size; (size = next_size(&args.sizes)) > 0;)
        time_device(device, sums, values, size);
    device->backend->host_release(device, values);
    device->backend->close(device);
}

static void end_line(void)
{
    if (firn_team_leads(team))
        puts("}");
}

static void time_ranks(void)
{
    static const firn_backend stand_in = {
        .holds_sums = holds_sums, .pack_sums = pack_sums, .add_packed = add_packed};
    firn_device device = {.backend = &stand_in};
    firn_load_balance balance;
    firn_reduction *reduction = NULL;
    far.bytes =
        firn_sparse_map_room((size_t)args.box_px * args.box_px * args.box_px) + FIRN_PIECE_BYTES;
    check(FIRN_ALLOCATE(far.memory, (int64_t)far.bytes, &err));
    memset(far.memory, 0, far.bytes);
    check(firn_load_balance_form(NULL, team->size - 1, args.thread_count, &balance, &err));
    check(firn_reduction_open(team, firn_team_works(team) ? &device : NULL, &balance, &reduction,
                              &err));
    for (int size; (size = next_size(&args.sizes)) > 0;) {
        int side = 2 * size + 3;
        time_sums(reduction, &balance, size);
        if (!args.halves && args.class_count <= 8 && 2 * pow(side, 3) <= pow(args.box_px, 3))
            time_maps(&balance, side, size); /* references travel in place of maps */
        end_line();
    }
    double batches_s = time_batches(&balance);
    double barrier_s = mean_seconds(pass_barriers, NULL) / BARRIERS;
    if (firn_team_leads(team))
        printf("{\"size\": 0, \"batches_s\": %g, \"barrier_s\": %g", batches_s, barrier_s);
    time_maps(&balance, args.box_px, args.radius_px);
    end_line();
    firn_reduction_free(reduction);
    firn_load_balance_release(&balance);
    free(far.memory);
}

int main(int argc, char **argv)
{
    firn_parsed parsed;
    check(firn_options_parse(&command, argc, argv, &args, &parsed, &err));
    if (firn_options_answer(&parsed))
        return 0;
    args.class_count = args.halves ? 1 : args.class_count;
    omp_set_num_threads(args.thread_count);
    firn_log_set_level(FIRN_LOG_NOTHING);
    check(firn_mpi_open(&(firn_mpi_options){0}, &team, &err));
    if (team->size == 1)
        time_one_gpu();
    else
        time_ranks();
    firn_mpi_close(team);
    return 0;
}
