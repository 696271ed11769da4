#include "tools/initial/initial_model.h"

#include "base/log.h"
#include "tools/initial/page.h"
#include "tools/picks/options.h"
#include "volume/cube.h"

#define SETTINGS firn_recipe_settings

/* clang-format off */
static const firn_option options[] = {
    {.section = "Input and output"},
    FIRN_PICKS_OPTIONS,
    {.name = "sym", TEXT(symmetry), .unit = "group", .default_text = "C1",
     .help = "Point group: Cn, Dn, T, O, I, or I1 to I4"},
    FIRN_RECIPE_OPTIONS,
    {0},
};
/* clang-format on */

const firn_command firn_initial_model_command = {
    .name = "firn_initial_model",
    .summary =
        "Makes a first map without a reference. It refines several independent starts, ranks "
        "them by likelihood, and fails unless others agree with the best.",
    .example = "--i Select/particles.star --o InitialModel/ --particle_diameter 200 --sym D2",
    .options = options};

typedef struct {
    firn_recipe_settings *settings;
    firn_steps steps;
    firn_picks_summary picks;
    firn_path small_path;

    /* The leader's. */
    firn_starts starts;
    int matched_number; /* the start that starts.match is of */
    const char *doubt;
} search;

static bool leads(const search *s)
{
    return firn_team_leads(s->settings->common.team);
}

/* ---- One start ---- */

enum { HIGH_ORDER = 12 };

/* Without symmetry a search is less often trapped, but one of a high order has too little to go by.
 */
static bool searches_with_symmetry(const search *s, int number)
{
    return s->settings->group_order >= HIGH_ORDER ||
           (s->settings->group_order > 1 && number % 2 == 0);
}

/* The masks have short edges, which keep neighbours out. */
static firn_step begin_refinement(search *s, const char *name, int number)
{
    firn_step step = firn_step_begin(&s->steps, &firn_refine_step, "%s%02d", name, number);
    firn_recipe_begin_refinement(s->settings, &step, s->small_path.text,
                                 100 * s->settings->seed + number);
    firn_step_flags(&step, "--maskedge 2 --offset_range 3 --offset_step 1.5");
    return step;
}

/* Long steps from small batches leave poor optima, and a low T keeps the particles from locking on
 * to their own noise. Symmetry multiplies the data, so it needs a lower T and fewer steps. Later
 * rounds have larger batches, which weak particles need. */
static firn_status descend(search *s, int number, bool has_symmetry, firn_error *err)
{
    int order = has_symmetry ? s->settings->group_order : 1;
    int round = (int)fmin(1 + (number - 1) / s->settings->least_starts, 3);
    int last_batch = round * (int)fmin(fmax((double)s->picks.count / 15, 200), 600);
    int step_count = order >= HIGH_ORDER ? 80 : 160;
    firn_step step = begin_refinement(s, "Search", number);
    firn_step_flags(&step,
                    "--grad --denovo_3dref --iter %d --grad_write_iter %d --grad_ini_frac 0.5 "
                    "--grad_fin_frac 0.1 --grad_ini_subset %d --grad_fin_subset %d",
                    step_count, step_count, last_batch / (order >= HIGH_ORDER ? 2 : 7), last_batch);
    firn_step_flags(&step,
                    "--grad_stepsize 0.9 --grad_stepsize_scheme plain --tau2_fudge %.2g "
                    "--tau2_fudge_scheme plain --healpix_order %d --maxsig 20 --pad 1",
                    fmax(0.5, 2 / sqrt(order)), order >= 8 ? 2 : 1);
    if (has_symmetry)
        firn_step_flags(&step, "--sym %s", s->settings->group_name.text);
    else
        firn_step_flags(&step, "--center_classes");
    return firn_recipe_run(&step, "run_class001.mrc", err);
}

static firn_status find_axes(search *s, int number, firn_path *map, firn_error *err)
{
    firn_step step = firn_step_begin(&s->steps, &firn_align_symmetry_step, "Axes%02d", number);
    firn_step_input(&step, "--i", map->text);
    firn_step_output(&step, "--o", "map.mrc");
    firn_step_flags(&step, "--sym %s --apply_sym --force_sym --box_size 32",
                    s->settings->group_name.text);
    *map = firn_steps_path(&s->steps, "Axes%02d/map.mrc", number);
    return firn_step_run(&step, "map.mrc", err);
}

static firn_status try_map(search *s, const char *name, int number, const char *map_path,
                           bool has_symmetry, firn_error *err)
{
    double diameter_angstrom = s->settings->picks.diameter_angstrom;
    firn_step step = begin_refinement(s, name, number);
    firn_step_input(&step, "--ref", map_path);
    firn_step_flags(&step,
                    "--ini_high %.0f --auto_refine --split_random_halves --low_resol_join_halves "
                    "%.0f --maxsig 100 --auto_local_healpix_order %d --sym %s",
                    diameter_angstrom / 7, diameter_angstrom / 4,
                    has_symmetry && s->settings->group_order >= HIGH_ORDER ? 4 : 3,
                    has_symmetry ? s->settings->group_name.text : "C1");
    return firn_recipe_run(&step, "run_class001.mrc", err);
}

static firn_status make_start(search *s, int number, firn_error *err)
{
    bool has_symmetry = searches_with_symmetry(s, number);
    firn_path map = firn_steps_path(&s->steps, "Search%02d/run_class001.mrc", number);
    FIRN_TRY(descend(s, number, has_symmetry, err));
    if (!has_symmetry && s->settings->group_order > 1)
        FIRN_TRY(find_axes(s, number, &map, err));
    FIRN_TRY(try_map(s, "Trial", number, map.text, true, err));
    firn_status status = FIRN_OK;
    if (leads(s))
        status = firn_starts_add(&s->starts, number, has_symmetry,
                                 firn_steps_path(&s->steps, "Trial%02d/run", number).text, err);
    return firn_steps_share(&s->steps, status, NULL, 0, err);
}

/* ---- All of them ---- */

static firn_status measure_match(const search *s, const char *name, int number, firn_match *match,
                                 firn_error *err)
{
    return firn_match_measure(firn_steps_path(&s->steps, "%s%02d/run", name, number).text,
                              s->starts.diameter_angstrom, match, err);
}

/* Where there is nothing to find, further starts only take time. */
static firn_status review(search *s, bool *is_enough, firn_error *err)
{
    firn_starts *all = &s->starts;
    FIRN_TRY(firn_starts_rank(all, err));
    if (s->matched_number != all->starts[0].number)
        FIRN_TRY(measure_match(s, "Trial", all->starts[0].number, &all->match, err));
    s->matched_number = all->starts[0].number;
    bool is_confirmed = firn_starts_count_agreeing(all) > 0;
    if (all->match.whole < FIRN_LEAST_MATCH)
        *is_enough = is_confirmed || all->count >= 2 * s->settings->least_starts;
    else
        *is_enough = is_confirmed && all->match.features >= FIRN_LEAST_MATCH_OF_FEATURES;
    return FIRN_OK;
}

static bool is_dark(const firn_starts *all)
{
    double skew = 0;
    for (int64_t i = 0; i < firn_cube(all->grid.box_px); i++)
        skew += pow(all->starts[0].map[i], 3);
    return skew < 0;
}

/* Junk with contrast of its own traps most searches, but even a wrong map tells it from particles.
 * The starts so far are dropped, since likelihoods compare only on the same particles. */
static firn_status remove_junk(search *s, int best_number, firn_error *err)
{
    firn_step step = firn_step_begin(&s->steps, &firn_refine_step, "Junk");
    firn_recipe_begin_refinement(s->settings, &step, s->small_path.text, s->settings->seed);
    firn_step_input(&step, "--ref",
                    firn_steps_path(&s->steps, "Trial%02d/run_class001.mrc", best_number).text);
    firn_step_flags(&step, "--auto_classify --K 2 --ini_high %.0f --sym %s",
                    s->settings->picks.diameter_angstrom / 7, s->settings->group_name.text);
    FIRN_TRY(firn_recipe_run(&step, "run_data.star", err));

    step = firn_step_begin(&s->steps, &firn_select_step, "WithoutJunk");
    firn_step_input(&step, "--i", firn_steps_path(&s->steps, "Junk/run_data.star").text);
    firn_step_output(&step, "--o", "particles.star");
    firn_step_flags(&step, "--classes 1");
    FIRN_TRY(firn_step_run(&step, "particles.star", err));
    s->small_path = firn_steps_path(&s->steps, "WithoutJunk/particles.star");
    firn_starts_release(&s->starts);
    s->matched_number = 0;
    return FIRN_OK;
}

/* After the first round. Removing junk pays if the images hold more than noise and yet no start
 * agrees, and if another whole round is allowed. */
static firn_status consider_junk(search *s, int *next_review, firn_error *err)
{
    const firn_starts *all = &s->starts;
    int round = s->settings->least_starts, best_number = 0;
    if (leads(s) && all->match.whole >= FIRN_LEAST_MATCH && firn_starts_count_agreeing(all) == 0 &&
        !is_dark(all) && 2 * round <= s->settings->most_starts)
        best_number = all->starts[0].number;
    FIRN_TRY(firn_steps_share(&s->steps, FIRN_OK, &best_number, sizeof best_number, err));
    if (best_number == 0)
        return FIRN_OK;
    *next_review = 2 * round;
    return remove_junk(s, best_number, err);
}

/* Starts also agree on a map that a wrong symmetry has forced on them. So the best search without
 * symmetry gets a trial without it. */
static firn_status test_symmetry(search *s, firn_error *err)
{
    int number = 0;
    for (int i = s->starts.count - 1; i >= 0; i--)
        number = s->starts.starts[i].has_symmetry ? number : s->starts.starts[i].number;
    FIRN_TRY(firn_steps_share(&s->steps, FIRN_OK, &number, sizeof number, err));
    if (number == 0)
        FIRN_TRY(descend(s, number, false, err));
    firn_path map = firn_steps_path(&s->steps, "Search%02d/run_class001.mrc", number);
    FIRN_TRY(try_map(s, "TrialInC1_", number, map.text, false, err));
    firn_match match = {0};
    firn_status status = leads(s) ? measure_match(s, "TrialInC1_", number, &match, err) : FIRN_OK;
    s->starts.match_without_symmetry = match.whole;
    return firn_steps_share(&s->steps, status, NULL, 0, err);
}

static void log_ranking(const firn_starts *all)
{
    firn_log_line(" Start  Log-likelihood  Resolution  Agreement");
    for (const firn_start *start = all->starts; start < all->starts + all->count; start++)
        firn_log_line(" %5d  %14.2f  %8.1f A  %9.2f%s", start->number,
                      start->log_likelihood - all->starts[0].log_likelihood,
                      start->resolution_angstrom, start->agreement,
                      start->mirrored ? ", mirrored" : "");
    firn_log_line(" A quarter of the particles match the best by %.1f deviations of the noise, and "
                  "its features by %.1f",
                  all->match.whole, all->match.features);
}

static firn_status refuse_unfounded(const search *s, firn_error *err)
{
    const firn_starts *all = &s->starts;
    bool is_confirmed = firn_starts_count_agreeing(all) > 0;
    if (all->match.whole < FIRN_LEAST_MATCH && !is_confirmed)
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "no structure was found: the images match the best of %d starts no better "
            "than noise would (by %.1f deviations; %.1f are needed), and no other start "
            "agrees with it. Check the picks, the defoci and the pixel size",
            all->count, all->match.whole, FIRN_LEAST_MATCH);
    if (all->match.whole >= FIRN_LEAST_MATCH && is_dark(all))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the particles are dark, and must be white: extract them with "
                         "--invert_contrast, or use firn_image_handler --multiply_constant -1");
    if (is_confirmed)
        return FIRN_OK;
    if (firn_symmetry_is_doubtful(all->match.whole, all->match_without_symmetry))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--sym %s may be wrong: no other start agrees with the best, and the "
                         "particles match a map without symmetry better",
                         s->settings->group_name.text);
    return firn_fail(err, FIRN_BAD_INPUT,
                     "no structure was found: the images hold more than noise, but none of %d "
                     "other starts agrees with the best. They may be a mixture or too few%s. "
                     "--max_starts allows more starts",
                     all->count - 1,
                     s->settings->group_order == 1 ? ", or a round particle may need its --sym"
                                                   : "");
}

static void warn_of_doubts(search *s)
{
    const firn_starts *all = &s->starts;
    if (all->match.whole < FIRN_LEAST_MATCH) {
        s->doubt = "May be noise";
        firn_log_warning("the starts agree, but the images match their map by only %.1f deviations "
                         "of the noise, and %.1f are needed. Noise that was picked with a template "
                         "gives such a map: trust it only if it refines far beyond the template",
                         all->match.whole, FIRN_LEAST_MATCH);
    } else if (firn_symmetry_is_doubtful(all->match.whole, all->match_without_symmetry)) {
        s->doubt = "Doubtful symmetry";
        firn_log_warning(
            "--sym %s may be wrong: the particles match a map without symmetry better, "
            "by %.1f deviations of the noise against %.1f",
            s->settings->group_name.text, all->match_without_symmetry, all->match.whole);
    } else if (all->match.features < FIRN_LEAST_MATCH_OF_FEATURES) {
        s->doubt = "Doubtful features";
        firn_log_warning("the particles match little but the map's round outline: its features by "
                         "%.1f deviations of the noise, and %.1f are needed",
                         all->match.features, FIRN_LEAST_MATCH_OF_FEATURES);
    }
}

static firn_status conclude(search *s, firn_error *err)
{
    const firn_starts *all = &s->starts;
    firn_star *table = NULL;
    log_ranking(all);
    FIRN_TRY(firn_star_create(&table, err));
    firn_starts_tabulate(all, table);
    firn_status status =
        firn_star_write(table, firn_steps_path(&s->steps, "starts.star").text, err);
    firn_star_free(table);
    FIRN_TRY(status);
    FIRN_TRY(refuse_unfounded(s, err));
    warn_of_doubts(s);

    firn_path path = firn_steps_path(&s->steps, "initial_model.mrc");
    firn_path best =
        firn_steps_path(&s->steps, "Trial%02d/run_class001.mrc", all->starts[0].number);
    FIRN_TRY(firn_recipe_enlarge(&s->steps, best.text, s->picks.grid, path.text, err));
    firn_log_line(" %d of %d starts agree. Wrote start %d as '%s'",
                  firn_starts_count_agreeing(all) + 1, all->count, all->starts[0].number,
                  path.text);
    return FIRN_OK;
}

static void publish(const search *s, firn_steps_page page)
{
    page.title = "Initial model";
    page.doubt = s->doubt;
    if (s->matched_number > 0)
        firn_starts_append_results(&s->starts, &page.results);
    firn_steps_publish(&s->steps, &page);
}

static void announce(void *context)
{
    publish(context, (firn_steps_page){0});
}

static firn_status find_model(search *s, firn_error *err)
{
    firn_recipe_settings *settings = s->settings;
    firn_steps *steps = &s->steps;
    FIRN_TRY(firn_recipe_open(settings, steps, NULL, &s->picks, err));
    FIRN_TRY(firn_recipe_shrink(settings, steps, settings->picks.path, err));
    s->small_path = firn_steps_path(steps, "Small/particles.star");
    steps->hides_warnings = true;

    bool is_enough = false;
    int next_review = settings->least_starts;
    for (int number = 1; !is_enough && number <= settings->most_starts; number++) {
        FIRN_TRY(make_start(s, number, err));
        if (number >= next_review)
            FIRN_TRY(firn_steps_share(steps, leads(s) ? review(s, &is_enough, err) : FIRN_OK,
                                      &is_enough, sizeof is_enough, err));
        if (number == settings->least_starts)
            FIRN_TRY(consider_junk(s, &next_review, err));
    }
    if (s->settings->group_order > 1)
        FIRN_TRY(test_symmetry(s, err));
    return firn_steps_share(steps, leads(s) ? conclude(s, err) : FIRN_OK, NULL, 0, err);
}

static firn_status run(void *context, firn_error *err)
{
    firn_recipe_settings *settings = context;
    search s = {.settings = settings,
                .starts.diameter_angstrom = settings->picks.diameter_angstrom};
    firn_status status = firn_steps_open(&settings->common, settings->folder,
                                         "initial_model[.]mrc|starts[.]star", &s.steps, err);
    if (status == FIRN_OK) {
        s.steps.announce = announce;
        s.steps.context = &s;
        status = find_model(&s, err);
        if (leads(&s))
            publish(&s, (firn_steps_page){
                            .has_ended = true, .outcome = status, .message = err->message});
    }
    firn_starts_release(&s.starts);
    firn_steps_close(&s.steps);
    return status;
}

const firn_program firn_initial_model_program = {.run = run, .output_is_folder = true};
