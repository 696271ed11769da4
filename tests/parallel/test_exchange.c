/* Every layout of devices and every route of the sums gives the maps of one device alone. CPU
 * devices stand in for GPUs, and the team for their link. Runs on any number of ranks. */

#include "backend/several.h"
#include "base/file.h"
#include "base/log.h"
#include "cpu/cpu.h"
#include "job/refine.h"
#include "parallel/hosts.h"
#include "tests/job/command_line.h"
#include "tests/parallel/any_team.h"
#include "tests/support/files.h"
#include "tests/tools/simulate/simulation.h"

enum { BOX = 16, VOXELS = BOX * BOX * BOX, MOST_WORKERS = 8, MOST_SUMS = 1 << 15 };

static firn_team *team;
static int iteration_count = 1;

/* Over all ranks, in the last job. */
static struct {
    double added, linked, begun, made;
} calls;

/* ---- A stand-in for a GPU ---- */

static const firn_backend *cpu;
static firn_backend stand_in;
static bool link_is_wrong;
static float packed[FIRN_PACKED_FLOATS * MOST_SUMS];

static firn_status begin_iteration(firn_device *device, int size, firn_error *err)
{
    calls.begun++;
    return cpu->begin_iteration(device, size, err);
}

static firn_status add_packed(firn_device *device, firn_sums *handle, const firn_ball_piece *piece,
                              const float *values, firn_error *err)
{
    calls.added++;
    return cpu->add_packed(device, handle, piece, values, err);
}

static firn_status set_reference(firn_device *device, firn_reference *reference, const float *map,
                                 double *power, firn_error *err)
{
    calls.made++;
    return cpu->set_reference(device, reference, map, power, err);
}

static firn_status name_link(firn_device *device, firn_link_name *name, firn_error *err)
{
    (void)device, (void)err;
    if (name)
        name->bytes[127] = 42;
    return FIRN_OK;
}

static firn_status open_link(firn_device *device, const firn_link_name *name, int index, int count,
                             double patience_s, firn_error *err)
{
    (void)device, (void)patience_s, (void)err;
    assert_true(name->bytes[127] == 42 && index == team->rank - 1 && count == team->size - 1);
    return FIRN_OK;
}

static firn_status sum_values(firn_device *device, int root, float *values, size_t count,
                              double patience_s, firn_error *err)
{
    (void)device, (void)patience_s, (void)err;
    team->sum_to_worker(team, root + 1, values, count);
    if (link_is_wrong && count > 5000)
        values[count - 1]++;
    return FIRN_OK;
}

static firn_status reduce(firn_device *device, int root, firn_sums *handle,
                          const firn_packed_ball *ball, double patience_s, firn_error *err)
{
    (void)patience_s;
    firn_ball_piece all = {.ball = *ball};
    firn_ball_piece_next(&all, sizeof packed);
    calls.linked++;
    memset(packed, 0, sizeof packed);
    if (team->rank != root + 1 && cpu->holds_sums(device, handle))
        FIRN_TRY(cpu->pack_sums(device, handle, &all, packed, err));
    team->sum_to_worker(team, root + 1, packed, firn_ball_piece_floats(&all));
    return team->rank == root + 1 ? cpu->add_packed(device, handle, &all, packed, err) : FIRN_OK;
}

static firn_status close_link(firn_device *device, firn_error *err)
{
    (void)device, (void)err;
    return FIRN_OK;
}

static firn_status open_device(void *context, firn_device **out, firn_error *err)
{
    static const firn_link link = {name_link, open_link, sum_values, reduce, close_link};
    const firn_worker_placement *placement = context;
    firn_device *devices[MOST_WORKERS] = {0};
    for (int i = 0; i == 0 || i < placement->gpu_count; i++) {
        FIRN_TRY(firn_cpu_open(1, &devices[i], err));
        cpu = devices[i]->backend;
    }
    if (placement->gpu_count > 1)
        return firn_several_open(devices, placement->gpu_count, out, err);
    stand_in = *cpu;
    stand_in.begin_iteration = begin_iteration;
    stand_in.set_reference = set_reference;
    if (placement->gpu_count == 1) {
        stand_in.add_packed = add_packed;
        stand_in.link = &link;
    }
    devices[0]->backend = &stand_in;
    *out = devices[0];
    return FIRN_OK;
}

/* ---- Jobs ---- */

static void run(firn_team *ranks, firn_worker_placement *placements, const char *name)
{
    char text[512];
    command_line line;
    snprintf(
        text, sizeof text,
        "--i particles.star --ref reference.mrc --o %s/run --random_seed 1 --ctf --K 2 --iter %d "
        "--healpix_order 0 --offset_range 2 --oversampling 0 --zero_mask --flatten_solvent --pad 1",
        name, iteration_count);
    assert_ok(parse_line(&line, text), &line.err);
    int worker = firn_team_works(ranks) ? ranks->rank - firn_team_first_worker(ranks) : 0;
    memset(&calls, 0, sizeof calls);
    firn_device_opener opener = {&placements[worker], open_device, placements};
    assert_ok(firn_refine(&line.settings, ranks, opener, &line.err), &line.err);
    ranks->sum(ranks, (double *)&calls, sizeof calls / sizeof(double));
}

static void read_map(const char *name, int class_number, float *map)
{
    char path[64];
    snprintf(path, sizeof path, "%s/run_it%03d_class%03d.mrc", name, iteration_count, class_number);
    FILE *file = fopen(path, "rb");
    assert_that(file);
    assert_int_equal(firn_read_at(fileno(file), 1024, map, sizeof(float[VOXELS])),
                     sizeof(float[VOXELS]));
    assert_int_equal(fclose(file), 0);
}

/* The first worker has `first` GPUs and the others `rest`. Only the order of additions differs. */
static void expect_same_maps(int first, int rest, bool on_one_card)
{
    firn_worker_placement placements[MOST_WORKERS];
    for (int w = 0; w < MOST_WORKERS; w++) {
        int count = w == 0 ? first : rest;
        placements[w] =
            (firn_worker_placement){count, on_one_card ? 0 : w, count == 1 && !on_one_card};
    }
    run(team, placements, "team");
    for (int c = 1; firn_team_leads(team) && c <= 2; c++) {
        static float expected[VOXELS], found[VOXELS];
        float largest = 0, error = 0;
        read_map("alone", c, expected);
        read_map("team", c, found);
        for (int i = 0; i < VOXELS; i++) {
            largest = fmaxf(largest, fabsf(expected[i]));
            error = fmaxf(error, fabsf(found[i] - expected[i]));
        }
        assert_true(error < 1e-4f * largest);
    }
}

static void one_process_drives_several_devices(void **state)
{
    (void)state;
    expect_same_maps(3, 2, false);
}

/* All hosts have the first maps. Later the one owner's host sends its references to the others. */
static void each_reference_is_made_once_on_a_host_or_once_in_all(void **state)
{
    (void)state;
    expect_same_maps(0, 0, false);
    assert_int_equal((int)calls.made, 2 * firn_hosts_count(team));
    iteration_count = 2;
    expect_same_maps(1, 1, true);
    assert_int_equal((int)calls.made, 2 * firn_hosts_count(team) + 2);
    iteration_count = 1;
}

static void cpus_beside_a_gpu_rest_at_first_or_work_if_they_must(void **state)
{
    (void)state;
    expect_same_maps(1, 0, false);
    assert_true(calls.begun == 1);
    setenv("FIRN_EXCHANGE", "all", 1);
    expect_same_maps(1, 0, false);
    assert_true(calls.begun == firn_team_worker_count(team));
    unsetenv("FIRN_EXCHANGE");
}

static void a_link_is_used_only_by_sole_users_and_after_its_check(void **state)
{
    (void)state;
    bool several = firn_team_worker_count(team) > 1;
    expect_same_maps(1, 1, false);
    assert_true((calls.linked > 0) == several && calls.added == 0);
    expect_same_maps(1, 1, true);
    assert_true(calls.linked == 0 && (calls.added > 0) == several);
    link_is_wrong = true;
    expect_same_maps(1, 1, false);
    assert_true(calls.linked == 0 && (calls.added > 0) == several);
}

/* Each rank makes the same particles in a folder of its own. */
static int prepare(void **state)
{
    if (firn_test_enter_folder(state) != 0)
        return -1;
    simulate("--box 16 --particles 40");
    firn_log_set_level(FIRN_LOG_NOTHING);
    firn_team alone = firn_team_of_one();
    iteration_count = 2;
    if (firn_team_leads(team))
        run(&alone, &(firn_worker_placement){0}, "alone");
    iteration_count = 1;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_process_drives_several_devices),
        cmocka_unit_test(each_reference_is_made_once_on_a_host_or_once_in_all),
        cmocka_unit_test(cpus_beside_a_gpu_rest_at_first_or_work_if_they_must),
        cmocka_unit_test(a_link_is_used_only_by_sole_users_and_after_its_check),
    };
    team = firn_test_open_team();
    int failures = cmocka_run_group_tests(tests, prepare, firn_test_leave_folder);
    firn_test_close_team(team);
    return failures;
}
