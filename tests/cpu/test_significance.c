/* The histograms of the significance rule, against sorting. */
#include "cpu/significance.h"
#include "tests/support/draws.h"
#include "tests/support/support.h"
#include "volume/image_math.h"

enum { MOST_SCORES = 3000 };

typedef struct {
    float scores[MOST_SCORES];
    int count, sweeps;
} score_list;

static void sweep_list(void *context, firn_selector *selector)
{
    score_list *list = context;
    firn_selector_add(selector, list->scores, list->count);
    list->sweeps++;
}

static firn_selection select_with(int capacity, firn_significance rule, score_list *list)
{
    firn_error err;
    const firn_kernels *kernels;
    assert_ok(firn_kernels_choose(NULL, &kernels, &err), &err);
    static _Alignas(64) char memory[16 * 8 * MOST_SCORES];
    firn_selector selector;
    firn_selector_carve(kernels, capacity, &(firn_carver){memory, 0}, &selector);
    float best = -INFINITY;
    for (int i = 0; i < list->count; i++)
        best = fmaxf(best, list->scores[i]);
    list->sweeps = 0;
    return firn_selector_select(&selector, rule, best, sweep_list, list);
}

static int falling(const void *a, const void *b)
{
    return (*(const float *)a < *(const float *)b) - (*(const float *)a > *(const float *)b);
}

static void check_against_sorting(const firn_selection *selection, firn_significance rule,
                                  score_list list)
{
    qsort(list.scores, (size_t)list.count, sizeof(float), falling);
    double total = 0, run = 0;
    for (int i = 0; i < list.count; i++)
        total += exp(list.scores[i] - list.scores[0]);
    int length = 0;
    do
        run += exp(list.scores[length++] - list.scores[0]);
    while (length < list.count && length != rule.cap && run <= rule.fraction * total);

    assert_close(selection->total, total, 1e-6 * total); /* the kernels' exponential */
    assert_int_equal(length, selection->run_length);
    for (int i = 0; i < list.count; i++)
        assert_int_equal(list.scores[i] >= list.scores[length - 1],
                         firn_selection_keeps(selection, list.scores[i]));
}

/* Scores are multiples of 2^-10 or coarser, so that they are exact and some are equal. */
static void selection_equals_sorting_in_any_room(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 1};
    static score_list list;
    for (int trial = 0; trial < 200; trial++) {
        int steps = 1 << firn_test_below(&draws, 11), span = 1 + firn_test_below(&draws, 60);
        list.count = 1 + firn_test_below(&draws, MOST_SCORES);
        for (int i = 0; i < list.count; i++)
            list.scores[i] =
                i % 7 == 6 ? -INFINITY
                           : 500 - (float)firn_test_below(&draws, steps * span) / (float)steps;
        firn_significance rule = {trial % 2 ? 0.9987 : 0.613,
                                  trial % 3 ? 0 : 1 + firn_test_below(&draws, 40)};

        firn_selection selection = select_with(2 * MOST_SCORES, rule, &list);
        check_against_sorting(&selection, rule, list);
        assert_int_equal(1, list.sweeps);
        selection = select_with(16, rule, &list);
        check_against_sorting(&selection, rule, list);
    }
}

static void nothing_is_selected_without_a_finite_score(void **state)
{
    (void)state;
    static score_list list = {{-INFINITY, NAN}, 2, 0};
    firn_selection selection = select_with(16, (firn_significance){0.999, 0}, &list);
    assert_int_equal(0, selection.run_length);
    assert_false(firn_selection_keeps(&selection, -INFINITY));
    assert_false(firn_selection_keeps(&selection, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(selection_equals_sorting_in_any_room),
        cmocka_unit_test(nothing_is_selected_without_a_finite_score),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
