#include "tests/backend/harness.h"

#include <fnmatch.h>

#include "backend/several.h"
#include "cpu/cpu.h"
#include "cpu/kernels/kernels.h"
#include "gpu/gpu.h"

enum { MOST_TESTS = 200, MOST_DEVICES = 4, MOST_HANDLES = 16, MOST_REPORTS = 40, THREAD_COUNT = 3 };

typedef struct {
    char name[80];
    CMUnitTestFunction run;
    const void *argument;
} test_case;

typedef struct holding {
    struct holding *next;
    void *object;
    void (*release)(void *);
} holding;

static test_case cases[MOST_TESTS];
static int case_count;
static bool on_gpu, verbose;

/* What the running test holds. */
static firn_device *devices[MOST_DEVICES];
static firn_reference *references[MOST_DEVICES][MOST_HANDLES];
static firn_sums *sums[MOST_DEVICES][MOST_HANDLES];
static int device_count, difference_count;
static holding *holdings;

void add_test(const char *name, const char *variant, CMUnitTestFunction run, const void *argument)
{
    if (case_count == MOST_TESTS)
        abort();
    test_case *c = &cases[case_count++];
    *c = (test_case){.run = run, .argument = argument};
    snprintf(c->name, sizeof c->name, "%s%s%s", name, variant ? "/" : "", variant ? variant : "");
}

bool testing_gpu(void)
{
    return on_gpu;
}

static firn_device *open_one(bool gpu, int thread_count)
{
    firn_error err;
    firn_gpu_options options = {.thread_count = thread_count, .sharing_count = 1};
    options.max_bytes = (size_t)3 << 30; /* several tests may share the card */
    firn_device *device = NULL;
    if (gpu)
        assert_ok(firn_gpu_open(&options, &device, &err), &err);
    else
        assert_ok(firn_cpu_open(thread_count, &device, &err), &err);
    return device;
}

static firn_device *configured(firn_device *device, const firn_job_shape *job)
{
    assert_that(device_count < MOST_DEVICES && job->sums_count <= MOST_HANDLES &&
                job->reference_count <= MOST_HANDLES);
    int index = device_count++;
    devices[index] = device;
    ON_DEVICE(device, configure, job);
    for (int i = 0; i < job->reference_count; i++)
        ON_DEVICE(device, create_reference, &references[index][i]);
    for (int i = 0; i < job->sums_count; i++)
        ON_DEVICE(device, create_sums, &sums[index][i]);
    return device;
}

static int index_of(const firn_device *device)
{
    int index = 0;
    while (devices[index] != device)
        index++;
    return index;
}

firn_reference *const *references_on(const firn_device *device)
{
    return references[index_of(device)];
}

firn_sums *const *sums_on(const firn_device *device)
{
    return sums[index_of(device)];
}

firn_device *open_two_devices(const firn_job_shape *job)
{
    firn_error err;
    firn_device *pair[] = {open_one(on_gpu, 1), open_one(on_gpu, 1)}, *both = NULL;
    assert_ok(firn_several_open(pair, 2, &both, &err), &err);
    return configured(both, job);
}

firn_device *open_device(const firn_job_shape *job)
{
    return configured(open_one(on_gpu, THREAD_COUNT), job);
}

firn_device *open_portable_device(const firn_job_shape *job)
{
    const char *name = getenv("FIRN_CPU_KERNELS");
    char chosen[32];
    snprintf(chosen, sizeof chosen, "%s", name ? name : "");
    setenv("FIRN_CPU_KERNELS", "portable", 1);
    firn_device *device = configured(open_one(false, 1), job);
    setenv("FIRN_CPU_KERNELS", chosen, 1);
    return device;
}

void release_at_end(void *object, void (*release)(void *))
{
    holding *h = malloc(sizeof *h);
    assert_that(h);
    *h = (holding){holdings, object, release};
    holdings = h;
}

void *scratch(size_t count, size_t item_bytes)
{
    void *memory = calloc(count > 0 ? count : 1, item_bytes);
    assert_that(memory);
    release_at_end(memory, free);
    return memory;
}

bool check_close(double actual, double expected, double tolerance, const char *format, ...)
{
    bool close = fabs(actual - expected) <= tolerance;
    if (close ? !verbose : ++difference_count > MOST_REPORTS && !verbose)
        return close;
    char what[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    print_message("  %s %s: %.8g, expected %.8g (off by %.3g, allowed %.3g)\n",
                  close ? "agrees " : "DIFFERS", what, actual, expected, actual - expected,
                  tolerance);
    return close;
}

void check_values(const char *what, const double *actual, const double *expected, int count,
                  double relative, double absolute)
{
    int worst = 0, wrong = 0;
    double worst_excess = -1;
    for (int i = 0; i < count; i++) {
        double error = fabs(actual[i] - expected[i]);
        double tolerance = relative * fabs(expected[i]) + absolute;
        double excess = isnan(error) ? INFINITY : error == 0 ? 0 : error / tolerance;
        wrong += excess > 1;
        if (excess > worst_excess) {
            worst_excess = excess;
            worst = i;
        }
    }
    check_close(actual[worst], expected[worst], relative * fabs(expected[worst]) + absolute,
                "%s[%d] (%d of %d are wrong)", what, worst, wrong, count);
}

double draw_between(firn_test_draws *draws, double low, double high)
{
    return low + (high - low) * firn_test_fraction(draws);
}

double draw_normal(firn_test_draws *draws)
{
    double radius = sqrt(-2 * log(1 - firn_test_fraction(draws)));
    return radius * cos(2 * FIRN_PI * firn_test_fraction(draws));
}

static void run_case(void **state)
{
    const test_case *c = *state;
    void *argument = (void *)c->argument;
    difference_count = 0;
    c->run(&argument);
    if (difference_count > 0)
        firn_test_fail("%d quantities differ", difference_count);
}

static int release_all(void **state)
{
    (void)state;
    while (device_count > 0) {
        firn_device *device = devices[--device_count];
        device->backend->close(device);
    }
    while (holdings) {
        holding *next = holdings->next;
        holdings->release(holdings->object);
        free(holdings);
        holdings = next;
    }
    return 0;
}

static firn_status find_hardware(firn_error *err)
{
    int gpu_count = 0;
    const firn_kernels *kernels = NULL;
    return on_gpu ? firn_gpu_count(&gpu_count, err)
                  : firn_kernels_choose(getenv("FIRN_CPU_KERNELS"), &kernels, err);
}

int run_added_tests(int argc, char **argv)
{
    int next = 1;
    on_gpu = next < argc && strcmp(argv[next], "gpu") == 0;
    next += on_gpu || (next < argc && strcmp(argv[next], "cpu") == 0);
    verbose = getenv("FIRN_TEST_VERBOSE") != NULL;
    const char *pattern = next < argc ? argv[next] : "*";

    static struct CMUnitTest tests[MOST_TESTS];
    size_t count = 0;
    for (int i = 0; i < case_count; i++) {
        if (strcmp(pattern, "list") == 0)
            puts(cases[i].name);
        else if (fnmatch(pattern, cases[i].name, 0) == 0)
            tests[count++] =
                (struct CMUnitTest){cases[i].name, run_case, NULL, release_all, &cases[i]};
    }
    if (strcmp(pattern, "list") == 0)
        return EXIT_SUCCESS;
    if (count == 0) {
        print_error("no test matches '%s'; 'list' prints the names\n", pattern);
        return EXIT_FAILURE;
    }
    firn_error err;
    if (find_hardware(&err) != FIRN_OK) {
        print_message("skipped: %s\n", err.message);
        return FIRN_TEST_SKIPPED;
    }
    return _cmocka_run_group_tests(on_gpu ? "gpu" : "cpu", tests, count, NULL, NULL) != 0;
}

float *draw_floats(firn_test_draws *draws, int count)
{
    float *values = SCRATCH(float, count);
    for (int i = 0; i < count; i++)
        values[i] = (float)draw_normal(draws);
    return values;
}

firn_status never_stop(firn_error *err)
{
    (void)err;
    return FIRN_OK;
}
