/* The mixture that tells junk from particles, on figures that are drawn from known laws. */
#include "base/random.h"
#include "methods/states/junk_mixture.h"
#include "tests/support/support.h"

enum { COUNT = 2000 };

typedef struct {
    float full_match, spread; /* of the particles; the spread is that of their log strength */
    int dull_count, bright_count;
} image_set;

/* The junk comes first. */
static void draw(image_set set, firn_image_fit *fits)
{
    for (int i = 0; i < COUNT; i++) {
        firn_draw_key key = {1, FIRN_DRAW_TEST, 0, i};
        firn_complex noise = firn_random_normal_pair(key, 0), own = firn_random_normal_pair(key, 1);
        fits[i] = (firn_image_fit){set.full_match * expf(set.spread * own.re) + noise.re,
                                   set.full_match, 1 + 0.07F * noise.im};
        if (i < set.dull_count + set.bright_count)
            fits[i].match = 4 + 0.8F * noise.re;
        if (i < set.bright_count) {
            fits[i].leftover += expf(0.6F * own.im);
            fits[i].match *= sqrtf(fits[i].leftover);
        }
    }
}

static int count_errors(image_set set)
{
    static firn_image_fit fits[COUNT];
    draw(set, fits);
    firn_junk_mixture mixture = firn_junk_mixture_fit(fits, COUNT);
    int errors = 0;
    for (int i = 0; i < COUNT; i++)
        errors += (firn_junk_probability(&mixture, fits[i]) > 0.5) !=
                  (i < set.dull_count + set.bright_count);
    return errors;
}

/* But for the weakest few, which match no better than junk would. */
static void particles_of_any_strength_and_spread_are_not_junk(void **state)
{
    (void)state;
    const float matches[] = {5, 8, 12, 30}, spreads[] = {0, 0.25F, 0.5F};
    for (int i = 0; i < 12; i++)
        assert_true(count_errors((image_set){matches[i / 3], spreads[i % 3], 0, 0}) < COUNT / 50);
}

/* The laws overlap by less than a hundredth. */
static void either_kind_of_junk_is_found_at_any_share(void **state)
{
    (void)state;
    const int counts[][2] = {{40, 0}, {0, 40}, {300, 300}, {1400, 0}, {200, 1200}};
    for (int i = 0; i < 5; i++)
        assert_true(count_errors((image_set){14, 0.2F, counts[i][0], counts[i][1]}) < COUNT / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(particles_of_any_strength_and_spread_are_not_junk),
        cmocka_unit_test(either_kind_of_junk_is_found_at_any_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
