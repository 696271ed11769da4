#include "methods/states/split.h"

#include "base/alloc.h"

enum { COMPONENT_COUNT = 3, MIXTURE_ROUNDS = 30, MOST_FITTED = 6000 };

/* A rare state with a separation of 3 takes this many to rise from the random start. */
enum { COMPONENT_ITERATIONS = 20 };

/* States show at a resolution of the particle's diameter over this, and finer shells only add noise
 * to a component. */
#define COMPONENT_PERIODS 14

/* Two clusters of a coordinate, of one width. */
typedef struct {
    double share; /* of the second */
    double centres[2], variance;
    double log_likelihood;
} clusters;

/* One component's view of the particles. */
typedef struct {
    const firn_components *found;
    int64_t count;
    int component;
} axis;

static double stiffness_of(const axis *a, int64_t i)
{
    int length = firn_triangle_index(a->found->count, 0);
    return fmax(a->found->stiffness[i * length + firn_triangle_index(a->component, a->component)],
                1e-6);
}

/* The other components are held at their posterior means. */
static double position_of(const axis *a, int64_t i)
{
    int count = a->found->count, own = a->component;
    const float *stiffness = a->found->stiffness + i * firn_triangle_index(count, 0);
    double pull = a->found->pulls[i * count + own];
    for (int j = 0; j < count; j++)
        if (j != own)
            pull -= stiffness[j > own ? firn_triangle_index(j, own) : firn_triangle_index(own, j)] *
                    a->found->coordinates[i * count + j];
    return pull / stiffness_of(a, i);
}

/* The probability of the second cluster. */
static double second_share(const clusters *c, double position, double noise, double *log_density)
{
    double variance = c->variance + noise, logs[2];
    for (int k = 0; k < 2; k++)
        logs[k] = log(k ? c->share : 1 - c->share) -
                  (position - c->centres[k]) * (position - c->centres[k]) / (2 * variance);
    double odds = exp(-fabs(logs[1] - logs[0]));
    *log_density = fmax(logs[0], logs[1]) + log((1 + odds) / sqrt(variance));
    return (logs[1] > logs[0] ? 1 : odds) / (1 + odds);
}

static clusters improve(const axis *a, clusters c)
{
    double counts[2] = {0}, weights[2] = {0}, sums[2] = {0}, excess = 0, total = 0, likelihood = 0;
    for (int64_t i = 0; i < a->count; i += 1 + a->count / MOST_FITTED) {
        double position = position_of(a, i), noise = 1 / stiffness_of(a, i), log_density = 0;
        double second = second_share(&c, position, noise, &log_density);
        double weight = 1 / (c.variance + noise);
        likelihood += log_density;
        for (int k = 0; k < 2; k++) {
            double share = k ? second : 1 - second, error = position - c.centres[k];
            counts[k] += share;
            weights[k] += share * weight;
            sums[k] += share * weight * position;
            excess += share * weight * weight * (error * error - noise);
        }
        total += weight * weight;
    }
    return (clusters){fmin(fmax(counts[1] / (counts[0] + counts[1]), 1e-3), 1 - 1e-3),
                      {sums[0] / fmax(weights[0], 1e-30), sums[1] / fmax(weights[1], 1e-30)},
                      fmax(excess / total, 0),
                      likelihood};
}

static clusters fit(const axis *a, clusters start)
{
    for (int round = 0; round < MIXTURE_ROUNDS; round++)
        start = improve(a, start);
    return start;
}

/* Its log-likelihood is that over a single cluster. The second cluster is the smaller. */
static clusters find_clusters(const axis *a)
{
    static const clusters starts[] = {
        {0.5, {-0.8, 0.8}, 0.3, 0}, {0.1, {-0.3, 2.5}, 0.3, 0}, {0.1, {0.3, -2.5}, 0.3, 0}};
    double single = fit(a, (clusters){0.5, {0, 0}, 1, 0}).log_likelihood;
    clusters best = starts[0];
    best.log_likelihood = -INFINITY;
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
        clusters c = fit(a, starts[i]);
        c.log_likelihood -= single;
        double smaller = fmin(c.share, 1 - c.share) * (double)a->count;
        /* A continuum has no clusters, and is best cut in the middle. */
        if (smaller >= FIRN_FEWEST_IN_STATE && c.log_likelihood > best.log_likelihood + 3)
            best = c;
    }
    if (best.log_likelihood < 3)
        return (clusters){0.5, {-0.8, 0.8}, 0.3, 0};
    if (best.share <= 0.5)
        return best;
    return (clusters){
        1 - best.share, {best.centres[1], best.centres[0]}, best.variance, best.log_likelihood};
}

/* The components that repeat take turns, from the one with the clearest clusters on. */
static bool choose_axis(int attempt, axis *a, clusters *chosen)
{
    clusters all[COMPONENT_COUNT];
    int order[COMPONENT_COUNT], count = 0;
    for (a->component = 0; a->component < COMPONENT_COUNT; a->component++) {
        const firn_component_evidence *e = &a->found->evidence[a->component];
        if (!e->repeats)
            continue;
        clusters c = all[a->component] = find_clusters(a);
        int place = count++;
        for (; place > 0 && all[order[place - 1]].log_likelihood < c.log_likelihood; place--)
            order[place] = order[place - 1];
        order[place] = a->component;
    }
    a->component = count > 0 ? order[attempt % count] : 0;
    if (count > 0)
        *chosen = all[a->component];
    return count > 0;
}

static firn_status divide(firn_sorting *sorting, int state, firn_subset members, const axis *a,
                          const clusters *c, firn_error *err)
{
    FIRN_TRY(firn_sorting_copy_state(sorting, state, err));
    for (int64_t i = 0; i < members.count; i++) {
        float *shares = sorting->particles[members.ids[i]].shares;
        double unused = 0;
        double second = second_share(c, position_of(a, i), 1 / stiffness_of(a, i), &unused);
        shares[sorting->state_count - 1] = (float)(shares[state] * second);
        shares[state] *= (float)(1 - second);
    }
    firn_sorting_count(sorting);
    return FIRN_OK;
}

firn_status firn_propose_split(firn_sorting *sorting, int state, int attempt,
                               firn_component_evidence *evidence, firn_error *err)
{
    const firn_sorting_input *input = &sorting->input;
    firn_aligned *set = input->set;
    *evidence = (firn_component_evidence){0};
    for (int half = 0; half < 2; half++)
        if (firn_sorting_list(sorting, state, half).count < FIRN_FEWEST_IN_STATE)
            return FIRN_OK;

    firn_mean mean = {0};
    firn_components found = {0};
    firn_components_request request = {.population = firn_sorting_population(sorting, state),
                                       .mean = &mean,
                                       .mask = input->variable,
                                       .count = COMPONENT_COUNT,
                                       .iteration_count = COMPONENT_ITERATIONS,
                                       .seed = firn_random_bits(input->key, (uint32_t)state).v[0]};
    double shell = firn_sorting_shell(sorting, COMPONENT_PERIODS);
    request.population.last_shell = (int)fmin(input->last_shell, ceil(shell));
    firn_status status = firn_mean_fit(set, &request.population, false, &mean, err);
    if (status == FIRN_OK)
        status = firn_components_find(set, &request, &found, err);
    axis a = {&found, request.population.subset.count, 0};
    clusters c;
    if (status == FIRN_OK && choose_axis(attempt, &a, &c))
        status = divide(sorting, state, request.population.subset, &a, &c, err);
    *evidence = found.evidence[a.component];
    firn_components_release(&found);
    firn_mean_release(&mean);
    return status;
}
