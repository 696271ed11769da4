/* A device that fails at some step must end the job on every rank, with its message, and leave
 * nothing of the broken iteration. Runs alone, or under mpirun with the fault on one follower. */
#include "base/file.h"
#include "base/log.h"
#include "cpu/cpu.h"
#include "job/refine.h"
#include "tests/job/command_line.h"
#include "tests/parallel/any_team.h"
#include "tests/tools/simulate/simulation.h"

static firn_team *team;
static const firn_backend *sound;
static firn_backend faulty;
static double strikes;

/* ---- Faults ---- */

static firn_status strike(firn_error *err)
{
    strikes++;
    return firn_fail(err, FIRN_DEVICE_ERROR, "the planted fault");
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define FAILING(operation, ...)                                                                    \
    static firn_status fail_##operation(firn_device *device, __VA_ARGS__, firn_error *err)         \
    {                                                                                              \
        return strike(err);                                                                        \
    }                                                                                              \
    static void break_##operation(void)                                                            \
    {                                                                                              \
        faulty.operation = fail_##operation;                                                       \
    }

FAILING(configure, const firn_job_shape *job)
FAILING(load_images, const int64_t *ids, int count, int box_px)
FAILING(begin_iteration, int size)
FAILING(set_reference, firn_reference *reference, const float *map, double *power)
FAILING(probe, const firn_imaging *imaging, const firn_probe *probes, int count, double *results)
FAILING(begin_search, const firn_search *search)
FAILING(expect, const firn_batch *batch, firn_posterior *posteriors, float *residuals)
FAILING(end_search, double *weights)
FAILING(pack_sums, firn_sums *sums, const firn_ball_piece *piece, float *values)
FAILING(add_packed, firn_sums *sums, const firn_ball_piece *piece, const float *values)
FAILING(correlate_sums, firn_sums *sums, firn_sums *other, double *fsc)
FAILING(reconstruct, firn_sums *sums, const double *tau2, double gridding_weight,
        const firn_map_filter *filter, float *map, double *completeness)
#pragma GCC diagnostic pop

static firn_status expect_nan(firn_device *device, const firn_batch *batch,
                              firn_posterior *posteriors, float *residuals, firn_error *err)
{
    FIRN_TRY(sound->expect(device, batch, posteriors, residuals, err));
    strikes++;
    residuals[2] = NAN;
    return FIRN_OK;
}

static void spoil_residuals(void)
{
    faulty.expect = expect_nan;
}

static firn_status mean_weights_nan(firn_device *device, firn_sums *sums, double *weights,
                                    firn_error *err)
{
    FIRN_TRY(sound->mean_weights(device, sums, weights, err));
    strikes++;
    weights[2] = NAN;
    return FIRN_OK;
}

static void spoil_weights(void)
{
    faulty.mean_weights = mean_weights_nan;
}

/* ---- Jobs ---- */

typedef struct {
    void (*plant)(void); /* NULL for a device that does not open */
    const char *message;
    /* Whether the faulty worker gets there: others may take all its particles, and a lone one
     * exchanges nothing. */
    bool may_miss;
} fault;

static firn_status open_device(void *context, firn_device **out, firn_error *err)
{
    const fault *f = context;
    /* The first worker owns the first half, and the last sends it at least what the FSC needs. */
    int rank = f->plant == break_pack_sums ? team->size - 1 : firn_team_first_worker(team);
    bool is_faulty = team->rank == rank;
    if (is_faulty && !f->plant)
        return strike(err);
    FIRN_TRY(firn_cpu_open(1, out, err));
    sound = (*out)->backend;
    faulty = *sound;
    if (is_faulty)
        f->plant();
    (*out)->backend = &faulty;
    return FIRN_OK;
}

static void run_with(fault f, int number)
{
    char text[512];
    command_line line;
    snprintf(text, sizeof text,
             "--i particles.star --ref reference.mrc --o job%d/run --random_seed 1 --ctf "
             "--auto_refine --split_random_halves --auto_iter_max 1 --healpix_order 0 "
             "--offset_range 0 --oversampling 0 --pad 1",
             number);
    assert_ok(parse_line(&line, text), &line.err);
    strikes = 0;
    firn_status status =
        firn_refine(&line.settings, team, (firn_device_opener){&f, open_device, NULL}, &line.err);
    team->sum(team, &strikes, 1);
    assert_true(strikes > 0 || f.may_miss);
    if (strikes > 0)
        assert_fails(status, &line.err, f.message);
    else
        assert_ok(status, &line.err);

    snprintf(text, sizeof text, "job%d/run_it001_data.star", number);
    assert_int_equal(firn_file_exists(text), strikes == 0 && firn_team_leads(team));
}

static void every_rank_learns_of_a_fault(void **state)
{
    (void)state;
    const char *planted = "the planted fault";
    bool alone = firn_team_worker_count(team) == 1;
    const fault faults[] = {
        {NULL, planted, false},
        {break_configure, planted, false},
        {break_load_images, planted, false},
        {break_begin_iteration, planted, false},
        {break_set_reference, planted, false},
        {break_probe, "iteration 1: ", false},
        {break_begin_search, planted, !alone},
        {break_expect, planted, !alone},
        {break_end_search, planted, !alone},
        {break_pack_sums, planted, alone},
        {break_add_packed, planted, alone},
        {break_correlate_sums, planted, false},
        {break_reconstruct, "The last complete checkpoint is job12/run_it000_optimiser.star",
         false},
        {spoil_residuals, "@Particles/mic0000.mrcs are not finite", !alone},
        {spoil_weights, "the sums of class 1 are not finite", false},
    };
    for (int i = 0; i < (int)(sizeof faults / sizeof *faults); i++)
        run_with(faults[i], i);
}

/* Each rank makes the same particles in a folder of its own. */
static int prepare(void **state)
{
    if (firn_test_enter_folder(state) != 0)
        return -1;
    simulate("--box 16 --particles 12");
    firn_log_set_level(FIRN_LOG_NOTHING);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_rank_learns_of_a_fault)};
    team = firn_test_open_team();
    int failures = cmocka_run_group_tests(tests, prepare, firn_test_leave_folder);
    firn_test_close_team(team);
    return failures;
}
