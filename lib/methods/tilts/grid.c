/* The two passes over the grid. Each sample costs a slice for every image, so unless the search is
 * exhaustive, a broad posterior is thinned before each stage. */
#include <string.h>

#include "methods/tilts/lane.h"

/* The most views of a class that get exact scores after the screen, samples that go on to pass 2,
 * and orientations at which a particle is inserted. */
enum { SCREENED_VIEWS = 32, REFINED_SAMPLES = 32, INSERTED_ORIENTATIONS = 16 };

enum { SCORES_AT_ONCE = 1 << 22 };

/* The draws of a particle. Its classes follow. */
enum { DRAW_REFINED, DRAW_INSERTED, DRAW_SCREENED };

static double draw(const firn_tilt_lane *lane, const firn_tilt_member *member, int purpose)
{
    const firn_model *model = lane->plan->base->model;
    firn_draw_key key = {model->seed, FIRN_DRAW_SAMPLES, (uint32_t)model->schedule.iteration,
                         member->described.id};
    return firn_random_uniform(key, (uint32_t)purpose);
}

static bool correlates(const firn_tilt_lane *lane)
{
    return lane->plan->search->imaging.plane->correlation;
}

static bool searches(const firn_search *search, const firn_tilt_member *member, int class_index)
{
    int only = member->described.only_class;
    return search->class_active[class_index] && (only < 0 || only == class_index) &&
           firn_has_grid(search, &member->described);
}

/* ---- Views ---- */

firn_status firn_tilt_screen_members(firn_tilt_lane *lane, firn_error *err)
{
    const firn_tilt_plan *plan = lane->plan;
    int64_t each = (int64_t)lane->count * plan->setup.orientation_count;
    FIRN_TRY(FIRN_LIST_RESERVE(lane->screened, each * plan->search->imaging.class_count, err));
    FIRN_TRY(FIRN_LIST_RESERVE(lane->values, lane->count * FIRN_SCREEN_SHIFTS, err));
    for (int c = 0; c < plan->search->imaging.class_count; c++) {
        bool wanted = false;
        for (int m = 0; m < lane->count; m++) {
            float *priors = lane->values.items + m * FIRN_SCREEN_SHIFTS;
            firn_tilt_screen_priors(plan, lane->members[m].drift, priors);
            if (searches(plan->search, &lane->members[m], c))
                wanted = true;
            else
                priors[FIRN_SCREEN_SHIFTS / 2] = NAN;
        }
        if (wanted)
            FIRN_TRY(lane->device->operations->screen(lane->device, lane->number, c,
                                                      lane->values.items,
                                                      lane->screened.items + c * each, err));
    }
    return FIRN_OK;
}

static firn_status list_views(firn_tilt_lane *lane, const firn_batch_particle *particle, int c,
                              firn_error *err)
{
    const firn_search *search = lane->plan->search;
    const float *global = search->direction_prior;
    int direction_count = global ? search->direction_count : particle->direction_count;
    int psi_count = global ? search->grid.psi_count : particle->psi_count;
    FIRN_TRY(FIRN_LIST_RESERVE(lane->views, (int64_t)direction_count * psi_count, err));
    for (int d = 0; d < direction_count; d++) {
        firn_candidate direction =
            global ? (firn_candidate){d, global[(int64_t)c * direction_count + d]}
                   : lane->candidates.items[particle->first_direction + d];
        for (int p = 0; p < psi_count; p++) {
            firn_candidate psi =
                global ? (firn_candidate){p, 0} : lane->candidates.items[particle->first_psi + p];
            float prior =
                direction.prior + psi.prior + (search->class_prior ? search->class_prior[c] : 0);
            if (prior > -INFINITY)
                lane->views.items[lane->views.count++] = (firn_tilt_view){
                    c, direction.index, psi.index, correlates(lane) ? 0 : prior, 0};
        }
    }
    return FIRN_OK;
}

/* Thins the views from `first` on, which are of one class. The screen's errors grow with the
 * signal, so a strong particle's scores are tempered, and it keeps its best few dozen views. */
static firn_status thin_views(firn_tilt_lane *lane, int m, int64_t first, firn_error *err)
{
    const float error_share = 0.03f; /* of the best score's lead over the mean */
    firn_tilt_view *views = lane->views.items + first;
    int64_t count = lane->views.count - first, chosen = 0;
    if (count <= SCREENED_VIEWS)
        return FIRN_OK;
    FIRN_TRY(FIRN_LIST_RESERVE(lane->choices, count, err));
    firn_tilt_sample *choices = lane->choices.items;
    const float *screened = lane->screened.items + ((int64_t)views->class_index * lane->count + m) *
                                                       lane->plan->setup.orientation_count;
    int64_t psi_count = lane->plan->search->grid.psi_count;
    float best = -INFINITY;
    double mean = 0;
    for (int64_t v = 0; v < count; v++) {
        float score = screened[views[v].direction * psi_count + views[v].psi];
        choices[v] = (firn_tilt_sample){score + views[v].prior, .view = (int32_t)v};
        best = choices[v].score > best ? choices[v].score : best;
        mean += score;
    }
    float temperature =
        fmaxf(error_share * (best - (float)(mean / (double)count)), correlates(lane) ? 1e-9f : 1);
    for (int64_t v = 0; v < count; v++)
        if (choices[v].score > best - FIRN_NEGLIGIBLE_LOG_WEIGHT * temperature ||
            choices[v].score == best)
            choices[chosen++] = choices[v];
    chosen = firn_samples_thin(choices, chosen, SCREENED_VIEWS, temperature,
                               draw(lane, &lane->members[m], DRAW_SCREENED + views->class_index));
    for (int64_t i = 0; i < chosen; i++) {
        views[i] = views[choices[i].view];
        views[i].boost = correlates(lane) ? 0 : choices[i].boost;
    }
    lane->views.count = first + chosen;
    return FIRN_OK;
}

static firn_turn orientation_of(const firn_tilt_lane *lane, int m, const firn_tilt_view *view,
                                int child)
{
    const firn_search_plan *base = lane->plan->base;
    if (!base->search.own_orientations)
        return firn_tilt_orientation(lane->plan, view->direction, view->psi, child);
    const firn_assignment *pose = &base->model->assignments[lane->members[m].described.id];
    firn_matrix a =
        firn_euler_to_matrix((firn_euler){pose->rot_deg, pose->tilt_deg, pose->psi_deg});
    return firn_turn_of(&a);
}

/* ---- Scores ---- */

/* Its orientations and shifts are the lists' last. */
static firn_status add_block(firn_tilt_lane *lane, int m, int class_index, int orientation_count,
                             int shift_count, firn_error *err)
{
    FIRN_TRY(FIRN_LIST_RESERVE(lane->blocks, 1, err));
    lane->blocks.items[lane->blocks.count++] =
        (firn_tilt_block){m,
                          class_index,
                          (int32_t)lane->orientations.count - orientation_count,
                          orientation_count,
                          (int32_t)lane->shifts.count - shift_count,
                          shift_count,
                          lane->values.count};
    lane->values.count += (int64_t)orientation_count * shift_count;
    return FIRN_OK;
}

/* Leaves the scores in the values, and empties all lists of the request. */
static firn_status score_blocks(firn_tilt_lane *lane, bool coarse, firn_error *err)
{
    FIRN_TRY(FIRN_LIST_RESERVE(lane->values, 0, err));
    firn_tilt_scoring scoring = {coarse,
                                 (int)lane->blocks.count,
                                 (int)lane->orientations.count,
                                 (int)lane->shifts.count,
                                 lane->values.count,
                                 lane->blocks.items,
                                 lane->orientations.items,
                                 lane->shifts.items};
    lane->blocks.count = lane->orientations.count = lane->shifts.count = lane->values.count = 0;
    return scoring.block_count == 0
               ? FIRN_OK
               : lane->device->operations->score(lane->device, lane->number, &scoring,
                                                 lane->values.items, err);
}

/* Appends a sample to the choices, unless the best so far makes it negligible. */
static firn_status offer(firn_tilt_lane *lane, firn_tilt_sample sample, float *best,
                         firn_error *err)
{
    float weight = sample.score + sample.boost;
    if (!isfinite(weight) || weight < *best - (correlates(lane) ? 0 : FIRN_NEGLIGIBLE_LOG_WEIGHT))
        return FIRN_OK;
    *best = fmaxf(*best, weight);
    FIRN_TRY(FIRN_LIST_RESERVE(lane->choices, 1, err));
    lane->choices.items[lane->choices.count++] = sample;
    return FIRN_OK;
}

/* Empties the choices, and gives the number of the significant ones, which then come first. */
static int64_t select_choices(firn_tilt_lane *lane, int cap, double *log_total)
{
    int64_t count = lane->choices.count;
    lane->choices.count = 0;
    return count == 0 ? 0
                      : firn_samples_select(lane->choices.items, count,
                                            lane->plan->search->adaptive_fraction,
                                            correlates(lane) ? 1 : cap, log_total);
}

/* ---- Pass 1 ---- */

static firn_status request_views(firn_tilt_lane *lane, int m, firn_error *err)
{
    const firn_tilt_plan *plan = lane->plan;
    firn_tilt_member *member = &lane->members[m];
    member->first_view = lane->views.count;
    for (int c = 0; c < plan->search->imaging.class_count; c++) {
        int64_t first = lane->views.count;
        if (searches(plan->search, member, c))
            FIRN_TRY(list_views(lane, &member->described, c, err));
        if (plan->setup.screen.radius > 0)
            FIRN_TRY(thin_views(lane, m, first, err));
        int count = (int)(lane->views.count - first);
        if (count == 0)
            continue;
        FIRN_TRY(FIRN_LIST_RESERVE(lane->orientations, count, err));
        for (int64_t v = first; v < lane->views.count; v++)
            lane->orientations.items[lane->orientations.count++] =
                orientation_of(lane, m, &lane->views.items[v], FIRN_PARENT);
        FIRN_TRY(add_block(lane, m, c, count, plan->shift_count, err));
    }
    member->view_count = lane->views.count - member->first_view;
    return FIRN_OK;
}

/* Adds the priors to the member's scores, and leaves each view's best sample in the choices. */
static firn_status add_priors(firn_tilt_lane *lane, const firn_tilt_member *member, float *best,
                              firn_error *err)
{
    const firn_tilt_plan *plan = lane->plan;
    float *scores = lane->values.items + member->first_view * plan->shift_count;
    for (int t = 0; t < plan->shift_count && member->view_count > 0; t++) {
        float prior =
            member->shift_prior_base + firn_tilt_shift_prior(plan, member->drift, plan->plain[t]);
        for (int64_t v = 0; v < member->view_count; v++)
            scores[v * plan->shift_count + t] +=
                prior + lane->views.items[member->first_view + v].prior;
    }
    FIRN_TRY(FIRN_LIST_RESERVE(lane->choices, member->view_count, err));
    for (int64_t v = 0; v < member->view_count; v++, scores += plan->shift_count) {
        firn_tilt_sample top = {-INFINITY, .view = (int32_t)(member->first_view + v)};
        for (int t = 0; t < plan->shift_count; t++)
            if (scores[t] > top.score)
                top = (firn_tilt_sample){scores[t], .view = top.view, .shift = t};
        if (isfinite(top.score))
            lane->choices.items[lane->choices.count++] = top;
        *best = fmaxf(*best, top.score + lane->views.items[top.view].boost);
    }
    return FIRN_OK;
}

static firn_status choose_samples(firn_tilt_lane *lane, int m, firn_error *err)
{
    const firn_tilt_plan *plan = lane->plan;
    firn_tilt_member *member = &lane->members[m];
    float best = -INFINITY;
    double log_total = 0;
    FIRN_TRY(add_priors(lane, member, &best, err));
    int64_t seed_count = lane->choices.count;
    lane->choices.count = 0;
    if (plan->search->peaks.enabled) {
        if (seed_count > 0)
            firn_samples_select(lane->choices.items, seed_count, 1, 0, &log_total);
        firn_tilt_start_peaks(lane, m, lane->choices.items,
                              firn_least(seed_count, FIRN_SEED_COUNT));
    }

    for (int64_t v = member->first_view; v < member->first_view + member->view_count; v++)
        for (int t = 0; t < plan->shift_count; t++)
            FIRN_TRY(offer(lane,
                           (firn_tilt_sample){lane->values.items[v * plan->shift_count + t],
                                              lane->views.items[v].boost, (int32_t)v, 0, t},
                           &best, err));
    int64_t count = select_choices(lane, plan->search->max_significant, &log_total);
    member->posterior.significant_count = (int32_t)firn_least(count, INT32_MAX);
    if (!plan->search->exhaustive && plan->search->grid.oversampling > 0)
        count = firn_samples_thin(lane->choices.items, count, REFINED_SAMPLES, 1,
                                  draw(lane, member, DRAW_REFINED));
    member->first_sample = lane->samples.count;
    member->sample_count = count;
    if (count == 0)
        return FIRN_OK;
    firn_samples_sort_by_view(lane->choices.items, count);
    FIRN_TRY(FIRN_LIST_RESERVE(lane->samples, count, err));
    memcpy(lane->samples.items + lane->samples.count, lane->choices.items,
           (size_t)count * sizeof *lane->samples.items);
    lane->samples.count += count;
    return FIRN_OK;
}

firn_status firn_tilt_first_pass(firn_tilt_lane *lane, int first, int *end, firn_error *err)
{
    const firn_tilt_plan *plan = lane->plan;
    lane->views.count = lane->samples.count = 0;
    FIRN_TRY(FIRN_LIST_RESERVE(lane->shifts, plan->shift_count, err));
    memcpy(lane->shifts.items, plan->coarse, (size_t)plan->shift_count * sizeof *plan->coarse);
    lane->shifts.count = plan->shift_count;
    for (*end = first; *end < lane->count && lane->values.count < SCORES_AT_ONCE; ++*end)
        FIRN_TRY(request_views(lane, *end, err));
    FIRN_TRY(score_blocks(lane, true, err));
    for (int m = first; m < *end; m++)
        FIRN_TRY(choose_samples(lane, m, err));
    return FIRN_OK;
}

/* ---- Pass 2 ---- */

/* The number of samples from the first on that share its view and child. */
static int run_length(const firn_tilt_sample *samples, const firn_tilt_sample *end)
{
    int length = 1;
    while (samples + length < end && samples[length].view == samples->view &&
           samples[length].child == samples->child)
        length++;
    return length;
}

static firn_status request_children(firn_tilt_lane *lane, int m, firn_error *err)
{
    const firn_tilt_plan *plan = lane->plan;
    const firn_tilt_sample *run = lane->samples.items + lane->members[m].first_sample;
    const firn_tilt_sample *end = run + lane->members[m].sample_count;
    int children = firn_orientation_children(&plan->search->grid);
    for (int length = 0; run < end; run += length) {
        const firn_tilt_view *view = &lane->views.items[run->view];
        length = run_length(run, end);
        FIRN_TRY(FIRN_LIST_RESERVE(lane->orientations, children, err));
        FIRN_TRY(FIRN_LIST_RESERVE(lane->shifts, length * plan->shift_children, err));
        for (int child = 0; child < children; child++)
            lane->orientations.items[lane->orientations.count++] =
                orientation_of(lane, m, view, child);
        for (int i = 0; i < length; i++)
            for (int child = 0; child < plan->shift_children; child++)
                lane->shifts.items[lane->shifts.count++] =
                    plan->fine[run[i].shift * plan->shift_children + child];
        FIRN_TRY(
            add_block(lane, m, view->class_index, children, length * plan->shift_children, err));
    }
    return FIRN_OK;
}

/* Takes the member's scores, from *scores on. Without oversampling, those of pass 1 stand. */
static firn_status offer_children(firn_tilt_lane *lane, const firn_tilt_member *member,
                                  const float **scores, firn_error *err)
{
    const firn_tilt_plan *plan = lane->plan;
    const firn_tilt_sample *run = lane->samples.items + member->first_sample,
                           *end = run + member->sample_count;
    float best = -INFINITY;
    for (; run < end && plan->search->grid.oversampling == 0; run++)
        FIRN_TRY(offer(lane, *run, &best, err));
    for (int length = 0; run < end; run += length) {
        length = run_length(run, end);
        for (int child = 0; child < firn_orientation_children(&plan->search->grid); child++) {
            for (const firn_tilt_sample *parent = run; parent < run + length; parent++) {
                float prior =
                    lane->views.items[run->view].prior + member->shift_prior_base +
                    firn_tilt_shift_prior(plan, member->drift, plan->plain[parent->shift]);
                for (int i = 0; i < plan->shift_children; i++)
                    FIRN_TRY(
                        offer(lane,
                              (firn_tilt_sample){*(*scores)++ + prior, parent->boost, run->view,
                                                 child, parent->shift * plan->shift_children + i},
                              &best, err));
            }
        }
    }
    return FIRN_OK;
}

static float weight_of(const firn_tilt_sample *sample, double log_total)
{
    return expf((float)((double)sample->score + sample->boost - log_total));
}

/* Fills in the posterior, and lists each orientation as a sample whose view is the place of its
 * first sample. Gives their number. */
static int64_t weigh_samples(const firn_tilt_lane *lane, const firn_tilt_sample *samples,
                             int64_t count, double log_total, firn_tilt_member *member,
                             firn_tilt_sample *orientations)
{
    const firn_tilt_sample *best = samples;
    int64_t listed = 0;
    double total = 0;
    for (int64_t first = 0, length = 0; first < count; first += length) {
        const firn_tilt_view *view = &lane->views.items[samples[first].view];
        double sum = 0;
        length = run_length(samples + first, samples + count);
        for (const firn_tilt_sample *s = samples + first; s < samples + first + length; s++) {
            double weight = weight_of(s, log_total);
            sum += weight;
            member->drift_squares +=
                weight * firn_shift3_squared(member->drift, lane->plan->fine[s->shift]);
            best = s->score > best->score ? s : best;
        }
        firn_tilt_count_direction(lane, view->class_index, view->direction, sum);
        orientations[listed++] =
            (firn_tilt_sample){(float)log(sum), .view = (int32_t)first, .shift = (int32_t)length};
        total += sum;
    }
    const firn_tilt_view *view = &lane->views.items[best->view];
    member->shift = lane->plan->fine[best->shift];
    member->posterior = (firn_posterior){view->class_index,
                                         view->direction,
                                         view->psi,
                                         best->child,
                                         .significant_count = member->posterior.significant_count,
                                         .best_weight = (float)exp(best->score - log_total),
                                         .total_weight = (float)total,
                                         .log_evidence = log_total};
    return listed;
}

static firn_status conclude(firn_tilt_lane *lane, int m, firn_error *err)
{
    firn_tilt_member *member = &lane->members[m];
    double log_total = 0;
    int64_t count = select_choices(lane, 0, &log_total);
    if (count == 0)
        return FIRN_OK;
    FIRN_TRY(FIRN_LIST_RESERVE(lane->choices, 2 * count, err));
    firn_tilt_sample *samples = lane->choices.items, *orientations = samples + count;
    if (correlates(lane))
        log_total = samples->score;
    firn_samples_sort_by_view(samples, count);
    int64_t listed = weigh_samples(lane, samples, count, log_total, member, orientations);
    if (!lane->plan->search->exhaustive)
        listed = firn_samples_thin(orientations, listed, INSERTED_ORIENTATIONS, 1,
                                   draw(lane, member, DRAW_INSERTED));
    FIRN_TRY(FIRN_LIST_RESERVE(lane->entries, listed, err));
    FIRN_TRY(FIRN_LIST_RESERVE(lane->terms, count, err));
    for (const firn_tilt_sample *o = orientations; o < orientations + listed; o++) {
        const firn_tilt_sample *run = samples + o->view;
        const firn_tilt_view *view = &lane->views.items[run->view];
        lane->entries.items[lane->entries.count++] =
            (firn_tilt_entry){m,
                              view->class_index,
                              (int32_t)lane->terms.count,
                              o->shift,
                              0,
                              orientation_of(lane, m, view, run->child)};
        for (int i = 0; i < o->shift; i++)
            lane->terms.items[lane->terms.count++] =
                (firn_tilt_term){run[i].shift, weight_of(&run[i], log_total - o->boost)};
    }
    return FIRN_OK;
}

firn_status firn_tilt_second_pass(firn_tilt_lane *lane, int first, int end, firn_error *err)
{
    for (int next = first; first < end; first = next) {
        for (; next < end && lane->values.count < SCORES_AT_ONCE; next++)
            if (lane->members[next].sample_count > 0 && lane->plan->search->grid.oversampling > 0)
                FIRN_TRY(request_children(lane, next, err));
        FIRN_TRY(score_blocks(lane, false, err));
        const float *scores = lane->values.items;
        for (int m = first; m < next; m++) {
            if (lane->members[m].sample_count == 0)
                continue;
            FIRN_TRY(offer_children(lane, &lane->members[m], &scores, err));
            FIRN_TRY(conclude(lane, m, err));
        }
    }
    return FIRN_OK;
}
