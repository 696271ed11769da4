/* Ticks, histograms and text in each format. */
#include "report/plot/chart.h"

#include <float.h>

#include "report/plot/chart_axis.h"
#include "report/plot/markup.h"
#include "tests/support/files.h"

static firn_ticks ticks_of(firn_scale scale, bool vertical, double first, double second)
{
    const double values[] = {first, second};
    firn_series series = {.count = 2, .x = values, .y = values};
    firn_chart chart = {.x.scale = scale, .y.scale = scale, .series = &series, .series_count = 1};
    firn_ticks ticks;
    firn_chart_ticks(&chart, vertical, vertical ? 230 : 400, &ticks);
    return ticks;
}

static void assert_labels(firn_ticks ticks, const char *expected)
{
    firn_text labels = {0};
    for (int i = 0; i < ticks.count; i++)
        firn_text_printf(&labels, "%s%s", i ? " " : "", ticks.labels[i].text);
    assert_string_equal(expected, firn_text_string(&labels));
    firn_text_free(&labels);
}

static void ticks_are_round(void **state)
{
    (void)state;
    assert_labels(ticks_of(FIRN_SCALE_LINEAR, true, -0.03, 0.97), "-0.2 0.0 0.2 0.4 0.6 0.8 1.0");
    assert_labels(ticks_of(FIRN_SCALE_LINEAR, false, 9000, 31000), "10000 15000 20000 25000 30000");
    assert_labels(ticks_of(FIRN_SCALE_WHOLE, false, 0, 2), "0 1 2");
    assert_labels(ticks_of(FIRN_SCALE_RESOLUTION, false, 1 / 58.5, 1 / 51.0), "58 56 54 52");
}

static void labels_tell_the_places_of_their_ticks(void **state)
{
    (void)state;
    const double ranges[][2] = {{0, 0.5},       {0.01, 0.012}, {0.2999, 0.3},
                                {1e-4, 2.5e-3}, {0.3, 0.3},    {0.05, 0.9}};
    const double powers[] = {[FIRN_SCALE_LINEAR] = 1,
                             [FIRN_SCALE_RESOLUTION] = -1,
                             [FIRN_SCALE_RESOLUTION_SQUARED] = -2};
    for (size_t r = 0; r < sizeof ranges / sizeof *ranges; r++)
        for (int scale = 0; scale <= FIRN_SCALE_RESOLUTION_SQUARED; scale++) {
            if (scale == FIRN_SCALE_WHOLE)
                continue;
            firn_ticks ticks = ticks_of(scale, r % 2, ranges[r][0], ranges[r][1]);
            assert_true(ticks.low <= ranges[r][0] && ticks.high >= ranges[r][1]);
            assert_in_range(ticks.count, 2, 12);
            for (int i = 0; i < ticks.count; i++) {
                assert_close(pow(strtod(ticks.labels[i].text, NULL), powers[scale]),
                             ticks.values[i], 1e-4 * (ticks.high - ticks.low));
                assert_true(i == 0 || ticks.values[i] > ticks.values[i - 1]);
            }
        }
}

static void any_values_give_a_finite_drawing(void **state)
{
    (void)state;
    const double odd[] = {0, -1, DBL_MIN, DBL_MAX, -DBL_MAX, INFINITY, NAN, 1e15};
    enum { ODD = sizeof odd / sizeof *odd };
    for (int trial = 0; trial < ODD * ODD * (FIRN_SERIES_AREA + 1); trial++) {
        const double values[] = {odd[trial % ODD], odd[trial / ODD % ODD]};
        firn_series series = {"a",   trial / (ODD * ODD), 0, trial % 5 ? 2 : 0, values, values,
                              values};
        firn_chart chart = {.x.scale = trial % 4,
                            .y = {.scale = trial / 3 % 4, .low = values[0], .high = values[1]},
                            .series = &series,
                            .series_count = 1,
                            .guides = &(firn_guide){"b", trial % 2, values[0]},
                            .guide_count = 1};
        firn_text text = {0};
        firn_chart_append_svg(&chart, &text);
        assert_null(strstr(text.bytes, "nan"));
        assert_null(strstr(text.bytes, "inf"));
        firn_text_free(&text);
    }
}

static void a_histogram_counts_every_finite_value(void **state)
{
    (void)state;
    const double values[] = {1, 1.5, NAN, 4, 9, 9};
    double centres[4], heights[4];
    firn_chart_histogram(values, 6, 4, centres, heights);
    assert_memory_equal(((double[]){2, 4, 6, 8}), centres, sizeof centres);
    assert_memory_equal(((double[]){2, 1, 0, 2}), heights, sizeof heights);
    firn_chart_histogram(values + 4, 2, 4, centres, heights);
    assert_close(centres[2], 9, 0);
    assert_close(heights[2], 2, 0);
}

static void markup_and_bad_bytes_stay_text(void **state)
{
    (void)state;
    firn_text text = {0};
    firn_markup_append(&text, "<a b=\"c\">&'Å\n\x01\xC3(\xC0\xBC\xF0\x9F");
    assert_string_equal(
        "&#60;a b=&#34;c&#34;&#62;&#38;&#39;Å\n\uFFFD\uFFFD(\uFFFD\uFFFD\uFFFD\uFFFD", text.bytes);
    firn_text_free(&text);
}

static const firn_chart titled = {.title = "</text>) show \\ %\n3 Å €"};

static void titles_stay_text_in_each_format(void **state)
{
    (void)state;
    firn_text text = {0};
    firn_chart_append_svg(&titled, &text);
    assert_contains(text.bytes, ">&#60;/text&#62;) show \\ %\n3 Å €</text>");
    firn_text_free(&text);

    firn_error err;
    assert_ok(firn_chart_write_eps(&titled, "a.eps", &err), &err);
    char *eps = firn_test_read_text("a.eps");
    assert_contains(eps, "(</text>\\051 show \\134 \\045 3 \\305 ?) Tj");
    free(eps);
    assert_fails(firn_chart_write_eps(&titled, "absent/a.eps", &err), &err, "absent/a.eps");
}

static void a_pdf_lists_its_objects_and_their_lengths(void **state)
{
    (void)state;
    firn_error err;
    assert_ok(firn_charts_write_pdf((firn_chart[]){titled, {0}}, 2, "a.pdf", &err), &err);
    char *pdf = NULL;
    size_t size = 0;
    assert_ok(firn_file_read("a.pdf", &pdf, &size, &err), &err);
    char *end = strstr(pdf, "startxref\n");
    assert_that(end);
    const char heading[] = "xref\n0 8\n", *table = pdf + strtol(end + 10, NULL, 10);
    assert_memory_equal(heading, table, strlen(heading));
    for (long object = 1; object < 8; object++) {
        const char *entry = table + strlen(heading) + 20 * object;
        assert_int_equal(object, strtol(pdf + strtol(entry, NULL, 10), &end, 10));
        assert_memory_equal(" 0 obj\n", end, 7);
    }
    int streams = 0;
    for (char *at = pdf; (at = strstr(at, "/Length ")); streams++) {
        long length = strtol(at + 8, &at, 10);
        assert_memory_equal("\nendstream", at + strlen(" >>\nstream\n") + length, 10);
    }
    assert_int_equal(2, streams);
    free(pdf);
}

static void points_that_hide_each_other_are_drawn_once(void **state)
{
    (void)state;
    enum { COUNT = 20000 };
    static double values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = i;
    firn_series series = {.kind = FIRN_SERIES_POINTS, .count = COUNT, .x = values, .y = values};
    firn_text text = {0};
    firn_chart_append_svg(&(firn_chart){.series = &series, .series_count = 1}, &text);
    int dots = 0;
    for (const char *c = text.bytes; *c; c++)
        dots += *c == 'M';
    assert_in_range(dots, 190, 400); /* the cells that a diagonal crosses, and the axes */
    firn_text_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ticks_are_round),
        cmocka_unit_test(labels_tell_the_places_of_their_ticks),
        cmocka_unit_test(any_values_give_a_finite_drawing),
        cmocka_unit_test(a_histogram_counts_every_finite_value),
        cmocka_unit_test(markup_and_bad_bytes_stay_text),
        cmocka_unit_test(titles_stay_text_in_each_format),
        cmocka_unit_test(a_pdf_lists_its_objects_and_their_lengths),
        cmocka_unit_test(points_that_hide_each_other_are_drawn_once),
    };
    return cmocka_run_group_tests(tests, firn_test_enter_folder, firn_test_leave_folder);
}
