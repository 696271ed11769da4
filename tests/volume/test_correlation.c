#include <complex.h>
#include <omp.h>

#include "backend/maps.h"
#include "tests/volume/blob.h"
#include "volume/filter.h"

enum { BOX = 40, VOXELS = BOX * BOX * BOX, SHELLS = BOX / 2 + 1 };

static const firn_draw_key KEY = {.seed = 1, .purpose = FIRN_DRAW_TEST};

static void add_noise(int item, float sigma, int count, float *map)
{
    firn_draw_key key = {.seed = 2, .purpose = FIRN_DRAW_TEST, .item = item};
    for (int i = 0; i < count; i++)
        map[i] += sigma * firn_random_normal_pair(key, i).re;
}

/* With a key the curve is the corrected one. */
static void correlate(int box, const float *a, const float *b, const float *mask, int last_shell,
                      const firn_draw_key *key, double *fsc)
{
    firn_error err;
    firn_correlator *correlator = NULL;
    const float *maps[] = {a, b};
    assert_ok(firn_correlator_create(box, &correlator, &err), &err);
    assert_ok(key ? firn_fsc_correct_for_mask(
                        firn_correlator_run, correlator, box,
                        (firn_fsc_task){{a, b}, mask, last_shell, .key = *key}, fsc, &err)
                  : firn_correlate_maps(correlator, maps, mask, last_shell, fsc, &err),
              &err);
    firn_correlator_free(correlator);
}

static double complex coefficient(int box, const float *map, const float *mask, const int k[3])
{
    double complex sum = 0;
    for (int i = 0; i < box * box * box; i++) {
        int turns = k[0] * (i % box) + k[1] * (i / box % box) + k[2] * (i / (box * box));
        sum += (double)map[i] * mask[i] * cexp(-2 * FIRN_PI * I * turns / box);
    }
    return sum;
}

static void check_against_plain_sums(int box, int last_shell)
{
    enum { MOST = 8 * 8 * 8 };
    float a[MOST] = {0}, b[MOST] = {0}, *mask = make_blob(box, 2, 1, 0, 0);
    add_noise(0, 1, MOST, a);
    add_noise(0, 1, MOST, b);
    add_noise(1, 1, MOST, b);
    double sums[8][3] = {{0}}, fsc[5];
    for (int i = 0; i < box * box * box; i++) {
        int k[3] = {i % box, firn_frequency(i / box % box, box),
                    firn_frequency(i / box / box, box)};
        if (k[0] > box / 2)
            continue;
        double complex first = coefficient(box, a, mask, k), second = coefficient(box, b, mask, k);
        double *bin = sums[lround(sqrt(k[0] * k[0] + k[1] * k[1] + k[2] * k[2]))];
        bin[0] += creal(first * conj(second));
        bin[1] += creal(first * conj(first));
        bin[2] += creal(second * conj(second));
    }
    correlate(box, a, b, mask, last_shell, NULL, fsc);
    assert_close(fsc[0], 1, 0);
    for (int j = 1; j <= box / 2; j++)
        assert_close(fsc[j], j > last_shell ? 0 : sums[j][0] / sqrt(sums[j][1] * sums[j][2]), 1e-6);
    free(mask);
}

static void the_curve_matches_plain_sums(void **state)
{
    (void)state;
    check_against_plain_sums(8, 4);
    check_against_plain_sums(8, 2);
    check_against_plain_sums(7, 9);
}

/* Two halves of one signal, each with its own white noise, and a mask with a hard edge. */
typedef struct {
    float *maps[2], *mask;
} halves;

static halves halves_of(float *signal, float noise_sigma)
{
    halves h = {{signal, malloc(VOXELS * sizeof *signal)}, make_blob(BOX, 10, 0, 0, 0)};
    assert_that(h.maps[1]);
    memcpy(h.maps[1], signal, VOXELS * sizeof *signal);
    for (int i = 0; i < VOXELS; i++)
        h.mask[i] = h.mask[i] > 0.5f;
    add_noise(0, noise_sigma, VOXELS, h.maps[0]);
    add_noise(1, noise_sigma, VOXELS, h.maps[1]);
    return h;
}

static void release(halves h)
{
    free(h.maps[0]);
    free(h.maps[1]);
    free(h.mask);
}

static double mean_of(const double *fsc, int first, int last)
{
    double sum = 0;
    for (int j = first; j <= last; j++)
        sum += fsc[j];
    return sum / (last - first + 1);
}

/* The signal ends with shell 4, but the edge of the mask spreads it over all shells. */
static void correlation_that_the_mask_makes_is_removed(void **state)
{
    (void)state;
    firn_error err;
    firn_fourier *fourier = NULL;
    float *signal = make_blob(BOX, 1e6, 0, 0, 0);
    add_noise(2, 5, VOXELS, signal);
    assert_ok(firn_fourier_create(BOX, 3, &fourier, &err), &err);
    firn_fourier_forward_lowpass(fourier, signal, 4);
    firn_fourier_inverse(fourier, signal);
    firn_fourier_free(fourier);
    halves h = halves_of(signal, 0.3f);
    double plain[SHELLS], masked[SHELLS], corrected[SHELLS];
    correlate(BOX, h.maps[0], h.maps[1], NULL, 18, NULL, plain);
    correlate(BOX, h.maps[0], h.maps[1], h.mask, 18, NULL, masked);
    correlate(BOX, h.maps[0], h.maps[1], h.mask, 18, &KEY, corrected);
    assert_true(plain[4] > 0.8 && plain[5] < 0.8);
    assert_memory_equal(corrected, masked, 7 * sizeof *masked);
    assert_true(corrected[7] < masked[7] - 0.1);
    assert_true(mean_of(masked, 10, 18) > 0.3);
    assert_close(mean_of(corrected, 10, 18), 0, 0.06); /* 500 independent voxels a shell */
    for (int j = 7; j < SHELLS; j++)
        assert_true(j > 18 ? corrected[j] == 0 : corrected[j] >= 0);
    release(h);
}

/* White signal of the noise's variance fills the mask, where the FSC is therefore one half. */
static void true_correlation_stays_whatever_the_threads(void **state)
{
    (void)state;
    halves h = halves_of(make_blob(BOX, 1e-3, 0, 0, 0), 1);
    static float signal[VOXELS];
    add_noise(2, 1, VOXELS, signal);
    for (int i = 0; i < 2 * VOXELS; i++)
        h.maps[i % 2][i / 2] += h.mask[i / 2] * signal[i / 2];
    double corrected[SHELLS], again[SHELLS], redrawn[SHELLS];
    firn_draw_key next = KEY;
    next.iteration++;
    omp_set_num_threads(3);
    correlate(BOX, h.maps[0], h.maps[1], h.mask, BOX / 2, &KEY, corrected);
    omp_set_num_threads(1);
    correlate(BOX, h.maps[0], h.maps[1], h.mask, BOX / 2, &KEY, again);
    correlate(BOX, h.maps[0], h.maps[1], h.mask, BOX / 2, &next, redrawn);
    assert_close(mean_of(corrected, 8, BOX / 2), 0.5, 0.04);
    assert_memory_equal(corrected, again, sizeof again);
    assert_true(corrected[10] != redrawn[10]);
    release(h);
}

/* The narrow blob keeps the FSC above 0.8 up to Nyquist, the wide one only past the last shell. */
static void the_mask_is_used_only_if_some_shell_is_noisy(void **state)
{
    (void)state;
    for (int noisy = 0; noisy < 2; noisy++) {
        halves h = halves_of(make_blob(BOX, noisy ? 2 : 0.3, 0, 0, 0), 1e-3f);
        double expected[SHELLS], corrected[SHELLS];
        correlate(BOX, h.maps[0], h.maps[1], noisy ? h.mask : NULL, 5, NULL, expected);
        correlate(BOX, h.maps[0], h.maps[1], h.mask, 5, &KEY, corrected);
        assert_true(expected[5] > 0.8);
        assert_memory_equal(corrected, expected, sizeof expected);
        release(h);
    }
}

/* It runs out of memory halfway. */
static firn_status run_short(firn_maps *maps, const firn_fsc_task *task, double *fsc,
                             firn_error *err)
{
    (void)maps;
    for (int j = 0; j < SHELLS; j++)
        fsc[j] = 0.5;
    return task->mask ? firn_fail(err, FIRN_NO_MEMORY, "no room") : FIRN_OK;
}

static void the_host_takes_over_from_a_device_without_room(void **state)
{
    (void)state;
    firn_error err;
    firn_device device = {.map_operations = &(firn_map_operations){.correlate = run_short}};
    firn_maps on_device = {.device = &device, .box_px = BOX};
    halves h = halves_of(make_blob(BOX, 2, 0, 0, 0), 1e-3f);
    const float *maps[] = {h.maps[0], h.maps[1]};
    double expected[SHELLS], found[SHELLS];
    correlate(BOX, maps[0], maps[1], h.mask, 18, &KEY, expected);
    firn_fsc_task task = {{maps[0], maps[1]}, h.mask, 18, .key = KEY};
    assert_ok(firn_maps_correlate(&on_device, &task, found, &err), &err);
    assert_memory_equal(found, expected, sizeof expected);
    firn_maps_release(&on_device);
    release(h);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_curve_matches_plain_sums),
        cmocka_unit_test(correlation_that_the_mask_makes_is_removed),
        cmocka_unit_test(true_correlation_stays_whatever_the_threads),
        cmocka_unit_test(the_mask_is_used_only_if_some_shell_is_noisy),
        cmocka_unit_test(the_host_takes_over_from_a_device_without_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
