#include "methods/helix/candidates.h"
#include "tests/support/draws.h"
#include "tests/support/support.h"

enum { MOST_DIRECTIONS = 768 };

static firn_error err;

static double gaussian(double difference_deg, double sigma_deg)
{
    if (sigma_deg == 0)
        return 1;
    return fabs(difference_deg) < 3 * sigma_deg ? exp(-0.5 * pow(difference_deg / sigma_deg, 2))
                                                : 0;
}

/* From the definition: over all mates of the direction, and their supplements. */
static double plain_weight(const firn_symmetry *symmetry, const firn_helix_prior *prior,
                           firn_euler direction)
{
    firn_vector centre = firn_viewing_direction(prior->centre.rot_deg, prior->centre.tilt_deg);
    double least = INFINITY, weight = 0;
    for (int i = 0; i < symmetry->order * (1 + prior->both_polarities); i++) {
        firn_vector v =
            firn_matrix_apply(&symmetry->operators[i % symmetry->order],
                              firn_viewing_direction(direction.rot_deg, direction.tilt_deg));
        v.z *= i < symmetry->order ? 1 : -1;
        double tilt = acos(v.z) / FIRN_RAD_PER_DEG - prior->centre.tilt_deg;
        double rot = firn_wrap_deg(atan2(v.y, v.x) / FIRN_RAD_PER_DEG - prior->centre.rot_deg);
        double distance = prior->sigma.rot_deg > 0 ? firn_vector_angle_rad(v, centre) : fabs(tilt);
        if (distance < least) {
            least = distance;
            weight = gaussian(tilt, prior->sigma.tilt_deg) * gaussian(rot, prior->sigma.rot_deg);
        }
    }
    return weight;
}

/* Spreads a list over its grid, and checks that no index comes twice. */
static void spread(firn_candidate_list *list, double *weights, int count)
{
    memset(weights, 0, (size_t)count * sizeof *weights);
    for (int64_t i = 0; i < list->count; i++) {
        assert_in_range(list->items[i].index, 0, count - 1);
        assert_true(weights[list->items[i].index] == 0);
        weights[list->items[i].index] = expf(list->items[i].prior);
    }
    firn_candidate_list_release(list);
}

static void check_directions(const firn_directions *directions, const firn_helix_prior *prior)
{
    double found[MOST_DIRECTIONS], expected[MOST_DIRECTIONS], total = 0, found_total = 0;
    firn_candidate_list list = {0};
    assert_ok(firn_helix_directions(directions, prior, &list, &err), &err);
    spread(&list, found, directions->count);
    for (int d = 0; d < directions->count; d++) {
        expected[d] =
            plain_weight(directions->symmetry, prior, firn_directions_angles(directions, d));
        total += expected[d];
        found_total += found[d];
    }
    assert_close(found_total, 1, 1e-5);
    for (int d = 0; d < directions->count && total > 0; d++)
        assert_close(found[d], expected[d] / total, 1e-5 * found[d]);
}

static void directions_follow_the_definition(void **state)
{
    (void)state;
    const char *const groups[] = {"C1", "C2", "C14", "D1", "D3"};
    firn_test_draws draws = {.seed = 1};
    for (size_t g = 0; g < sizeof groups / sizeof *groups; g++) {
        firn_symmetry *symmetry = NULL;
        firn_directions *directions = NULL;
        assert_ok(firn_symmetry_create(groups[g], &symmetry, &err), &err);
        assert_ok(firn_directions_create(symmetry, 3, NO_TILT_LIMIT, &directions, &err), &err);
        for (int trial = 0; trial < 60; trial++) {
            firn_helix_prior prior = {.both_polarities = trial % 2};
            prior.centre.rot_deg = 720 * firn_test_fraction(&draws) - 360;
            prior.centre.tilt_deg = 180 * firn_test_fraction(&draws);
            prior.sigma.tilt_deg = 0.3 * pow(100, firn_test_fraction(&draws));
            prior.sigma.rot_deg = trial % 3 ? 0.3 * pow(300, firn_test_fraction(&draws)) : 0;
            check_directions(directions, &prior);
        }
        firn_directions_free(directions);
        firn_symmetry_free(symmetry);
    }
}

static void a_narrow_prior_takes_the_nearest_direction_or_ring(void **state)
{
    (void)state;
    firn_symmetry *symmetry = NULL;
    firn_directions *directions = NULL;
    firn_candidate_list list = {0};
    assert_ok(firn_symmetry_create("C1", &symmetry, &err), &err);
    assert_ok(firn_directions_create(symmetry, 2, NO_TILT_LIMIT, &directions, &err), &err);
    firn_helix_prior prior = {.centre = {30, 93, 0}, .sigma = {0.1, 0.1, 0}};
    assert_ok(firn_helix_directions(directions, &prior, &list, &err), &err);
    assert_int_equal(1, list.count);
    firn_euler nearest = firn_directions_angles(directions, list.items[0].index);
    assert_close(nearest.rot_deg, 33.75, 1e-6);
    assert_close(nearest.tilt_deg, 90, 1e-6);
    prior.sigma.rot_deg = 0;
    assert_ok(firn_helix_directions(directions, &prior, &list, &err), &err);
    assert_int_equal(1 + 16, list.count);
    firn_candidate_list_release(&list);
    firn_directions_free(directions);
    firn_symmetry_free(symmetry);
}

static void list_psis(int count, double centre_deg, double sigma_deg, double ratio, double *weights)
{
    firn_candidate_list list = {0};
    firn_segment segment = {{NAN, 90, centre_deg}, ratio, 0};
    firn_helix_prior prior =
        firn_helix_prior_for(&segment, (firn_euler){0}, (firn_euler){0, 5, sigma_deg}, false);
    assert_ok(firn_helix_psis(count, &prior, &list, &err), &err);
    spread(&list, weights, count);
}

/* RELION gives the flip ratio its meaning only for priors between 0 and 90 degrees. */
static void the_flip_ratio_is_the_weight_of_the_opposite_polarity(void **state)
{
    (void)state;
    const double centres_deg[] = {45, 135, -135, -45, 179, 3}, ratios[] = {0.1, 0.5, 0.01, 1, NAN};
    const double shares[] = {0.1, 0.5, 0, 1, 0.5}, sigmas_deg[] = {0.1, 3.33333, 25};
    double weights[24];
    for (int trial = 0; trial < 6 * 5 * 3; trial++) {
        double centre_deg = centres_deg[trial % 6], opposite = 0;
        list_psis(24, centre_deg, sigmas_deg[trial / 30], ratios[trial / 6 % 5], weights);
        for (int i = 0; i < 24; i++)
            opposite += firn_psis_are_opposed(15.0 * i, centre_deg) ? weights[i] : 0;
        assert_close(opposite, shares[trial / 6 % 5], 1e-6);
    }
}

static void psis_follow_the_definition(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 2};
    for (int trial = 0; trial < 200; trial++) {
        int count = 20 + firn_test_below(&draws, 40);
        double centre_deg = trial % 4 ? 720 * firn_test_fraction(&draws) - 360 : 0;
        double sigma_deg = 4 + 60 * firn_test_fraction(&draws), found[60], expected[60], total = 0;
        list_psis(count, centre_deg, sigma_deg, 0.3, found);
        for (int i = 0; i < count; i++) {
            double away = fabs(firn_wrap_deg(360.0 * i / count - centre_deg));
            expected[i] = away <= 90 ? 0.7 * gaussian(away, sigma_deg)
                                     : 0.3 * gaussian(180 - away, sigma_deg);
            total += expected[i];
        }
        for (int i = 0; i < count; i++)
            assert_close(found[i], expected[i] / total, 1e-6);
    }
}

static void a_local_search_keeps_the_polarity_that_was_found(void **state)
{
    (void)state;
    const firn_euler sigma = {2, 2, 2}, reversed = {10, 99, -148};
    firn_segment segment = {{NAN, 80, 30}, 0.5, 0};
    firn_helix_prior prior = firn_helix_prior_for(&segment, reversed, sigma, true);
    assert_memory_equal(&prior.centre, &((firn_euler){10, 100, -150}), sizeof prior.centre);
    assert_true(!prior.both_polarities && prior.flip_ratio == 0);

    segment.prior.psi_deg = -148; /* refreshed, while the tilt prior is fixed */
    prior = firn_helix_prior_for(&segment, reversed, sigma, true);
    assert_memory_equal(&prior.centre, &((firn_euler){10, 100, -148}), sizeof prior.centre);

    segment.prior.tilt_deg = 88; /* the supplement is nearer, but by chance */
    assert_close(
        firn_helix_prior_for(&segment, (firn_euler){0, 91, -148}, sigma, true).centre.tilt_deg, 88,
        0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(directions_follow_the_definition),
        cmocka_unit_test(a_narrow_prior_takes_the_nearest_direction_or_ring),
        cmocka_unit_test(the_flip_ratio_is_the_weight_of_the_opposite_polarity),
        cmocka_unit_test(psis_follow_the_definition),
        cmocka_unit_test(a_local_search_keeps_the_polarity_that_was_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
