/* Runs one list of tests on the CPU or on the GPU, and reports differences.
 *
 *     test_backend_NAME [cpu|gpu] [PATTERN]
 *
 * PATTERN picks tests by name, with * and ?; "list" prints the names. The backends themselves read
 * FIRN_CPU_KERNELS, FIRN_CPU_PATHS and FIRN_GPU_PATHS. With FIRN_TEST_VERBOSE set, every comparison
 * is printed. */
#ifndef FIRN_TESTS_BACKEND_HARNESS_H
#define FIRN_TESTS_BACKEND_HARNESS_H

#include "backend/backend.h"
#include "tests/support/draws.h"
#include "tests/support/support.h"

/* The test gets `argument` as *state. Its name is "name/variant", or just name. */
void add_test(const char *name, const char *variant, CMUnitTestFunction run, const void *argument);

/* The exit status for main. */
int run_added_tests(int argc, char **argv);

bool testing_gpu(void);

/* The device under test, and the CPU backend on portable kernels. Both are configured, and are
 * closed when the test ends. */
firn_device *open_device(const firn_job_shape *job);
firn_device *open_portable_device(const firn_job_shape *job);

/* Those devices come with the job's numbers of handles. */
firn_reference *const *references_on(const firn_device *device);
firn_sums *const *sums_on(const firn_device *device);

/* Two devices under test that act as one. */
firn_device *open_two_devices(const firn_job_shape *job);

/* Calls an entry of the device's backend, which must succeed. */
#define ON_DEVICE(device, entry, ...)                                                              \
    do {                                                                                           \
        firn_error device_error;                                                                   \
        if ((device)->backend->entry(device, __VA_ARGS__, &device_error) != FIRN_OK)               \
            firn_test_fail("%s: %s", #entry, device_error.message);                                \
    } while (0)

/* Zeroed memory that lasts until the test ends, and other objects that should. */
void *scratch(size_t count, size_t item_bytes) __attribute__((returns_nonnull));
#define SCRATCH(type, count) ((type *)scratch((size_t)(count), sizeof(type)))

void release_at_end(void *object, void (*release)(void *));

/* Notes a failure unless |actual - expected| <= tolerance; the format names the quantity. The test
 * goes on, so that one run shows all that is wrong, and fails when it ends. */
FIRN_PRINTF(4, 5)
bool check_close(double actual, double expected, double tolerance, const char *format, ...);

/* The same for each value, within relative * |expected| + absolute. */
void check_values(const char *what, const double *actual, const double *expected, int count,
                  double relative, double absolute);

double draw_between(firn_test_draws *draws, double low, double high);
double draw_normal(firn_test_draws *draws);
float *draw_floats(firn_test_draws *draws, int count); /* normal ones, as scratch */

/* For a check_stop. */
firn_status never_stop(firn_error *err);

#endif
