/* From sums to parameters and spectra. */
#include "engine/spectra.h"
#include "engine/statistics.h"
#include "tests/engine/small_model.h"

enum { BOX = 16, SHELLS = BOX / 2 + 1 };

static const double pixels_in_shell[SHELLS] = {1, 4, 6, 8, 16, 14, 20, 20, 24};

typedef struct {
    small_model m;
    firn_half_model *half;
    firn_statistics sums;
} fixture;

static int set_up(void **state)
{
    static fixture f;
    const int32_t pixels[] = {0, 1};
    firn_error err;
    small_model_open(&f.m, BOX, "--K 2");
    assert_ok(firn_model_set_directions(f.m.model, pixels, 2, &err), &err);
    assert_ok(firn_statistics_create(f.m.model, &f.sums, &err), &err);
    f.half = &f.m.model->halves[0];
    f.sums.totals->weight = 10;
    *state = &f;
    return 0;
}

static int tear_down(void **state)
{
    fixture *f = *state;
    firn_statistics_release(&f->sums);
    firn_model_free(f->m.model);
    return 0;
}

static void update(fixture *f, firn_updates updates)
{
    firn_error err;
    assert_ok(firn_statistics_update(&f->sums, updates, f->m.model, f->half, &err), &err);
}

static void shells_have_the_known_numbers_of_pixels(void **state)
{
    (void)state;
    double counts[17];
    firn_count_shell_pixels(32, counts);
    for (int j = 0; j < SHELLS; j++)
        assert_close(counts[j], pixels_in_shell[j], 0);
}

static void noise_is_the_residual_per_real_component(void **state)
{
    fixture *f = *state;
    f->sums.optics_weight[0] = 10;
    for (int j = 0; j < SHELLS; j++) {
        f->sums.residual[j] = j == 3 ? 0 : 2 * pixels_in_shell[j] * 10 * (j + 1);
        f->half->noise[SHELLS + j] = 7;
    }
    update(f, (firn_updates){0});
    assert_close(f->half->noise[1], 0, 0);
    update(f, (firn_updates){.noise = true});
    for (int j = 0; j < SHELLS - 1; j++) {
        assert_close(f->half->noise[j], j == 3 ? 3 : j + 1, 1e-12);
        assert_close(f->half->noise[SHELLS + j], 7, 0); /* a group without particles */
    }
}

static void gaps_in_noise_are_filled_from_below_or_else_from_above(void **state)
{
    (void)state;
    double noise[] = {-1, 0, 3, -2, 5}, nothing[] = {0, -1};
    const double filled[] = {3, 3, 3, 3, 5};
    assert_true(firn_noise_fill_gaps(noise, 5));
    assert_memory_equal(noise, filled, sizeof filled);
    assert_false(firn_noise_fill_gaps(nothing, 2));
}

static void scales_are_clamped_around_the_median_and_average_to_one(void **state)
{
    fixture *f = *state;
    const double cross[] = {-1, 4, 100, 9}, power[] = {1, 2, 1, 0};
    const double clamped[] = {0.4, 2, 10, 1}; /* the upper median is 2 */
    const int64_t sizes[] = {10, 20, 1, 6};
    memcpy(f->sums.scale_cross, cross, sizeof cross);
    memcpy(f->sums.scale_power, power, sizeof power);
    memcpy(f->half->group_particle_count, sizes, sizeof sizes);
    update(f, (firn_updates){.scale = true});
    for (int g = 0; g < 4; g++)
        assert_close(f->half->group_scale[g], clamped[g] * 37 / 60, 1e-12);
}

static void priors_are_shares_of_the_total_weight(void **state)
{
    fixture *f = *state;
    const double weights[] = {1, 2, 7, 0};
    memcpy(f->sums.direction_weight, weights, sizeof weights);
    f->sums.totals->offset_angstrom2 = 180;
    update(f, (firn_updates){.offset = true});
    assert_close(f->half->classes[0].summary.weight, 0.3, 1e-12);
    assert_close(f->half->direction_weight[2], 0.7, 1e-12);
    assert_close(f->half->sigma_offset_angstrom, 3, 1e-12);

    f->sums.totals->offset_angstrom2 = 0;
    update(f, (firn_updates){.offset = true});
    assert_close(f->half->sigma_offset_angstrom, sqrt(2), 1e-12);
}

static void the_ssnr_reaches_one_at_the_known_fsc_thresholds(void **state)
{
    fixture *f = *state;
    firn_class_model *class = &f->half->classes[0];
    const double fsc[] = {1, 0.5, 1.0 / 7, -0.3};
    memcpy(class->fsc, fsc, sizeof fsc);
    class->sigma2[0] = 1.0 / 16;
    firn_spectra_invert_weights(SHELLS, 2, class);
    firn_spectra_from_fsc(SHELLS, 1, false, class);
    assert_close(class->tau2[0], 999 * 2, 1e-8);
    assert_close(class->ssnr[1], 1, 1e-12);
    assert_close(class->ssnr[3], 1.0 / 999, 1e-12);
    assert_close(class->tau2[1], 0, 0); /* no weight there */

    firn_spectra_from_fsc(SHELLS, 1, true, class);
    assert_close(class->ssnr[0], 999, 1e-8);
    assert_close(class->ssnr[2], 1, 1e-12);
    assert_true(firn_spectra_are_finite(SHELLS, class));
    class->tau2[SHELLS - 1] = NAN;
    assert_false(firn_spectra_are_finite(SHELLS, class));
}

static void without_halves_the_fudge_factor_enters_the_ssnr_alone(void **state)
{
    fixture *f = *state;
    firn_class_model *class = &f->half->classes[0];
    const double power[SHELLS] = {6, 6, 6, 6};
    class->sigma2[1] = class->sigma2[2] = 3;
    firn_spectra_from_power(SHELLS, power, NULL, 4, class);
    assert_close(class->tau2[1], 6, 0);
    assert_close(class->ssnr[1], 8, 1e-12);
    assert_close(class->ssnr[3], 0, 0);

    firn_spectra_lowpass(SHELLS, 2, class);
    assert_close(class->ssnr[1], 8, 1e-6);
    assert_close(class->ssnr[2], 2, 1e-6);
    firn_spectra_summarise(f->m.model, class);
    assert_close(class->summary.resolution_angstrom, BOX * 3 / 2.0, 1e-12);
}

#define WITH_MODEL(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shells_have_the_known_numbers_of_pixels),
        cmocka_unit_test(gaps_in_noise_are_filled_from_below_or_else_from_above),
        WITH_MODEL(noise_is_the_residual_per_real_component),
        WITH_MODEL(scales_are_clamped_around_the_median_and_average_to_one),
        WITH_MODEL(priors_are_shares_of_the_total_weight),
        WITH_MODEL(the_ssnr_reaches_one_at_the_known_fsc_thresholds),
        WITH_MODEL(without_halves_the_fudge_factor_enters_the_ssnr_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
