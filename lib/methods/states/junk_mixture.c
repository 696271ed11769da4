#include "methods/states/junk_mixture.h"

#include "base/math.h"

/* A search tries some million distinct poses, so the best of them matches pure noise by about five
 * deviations. These bound the mean and the deviation of a match by chance. */
#define HIGHEST_CHANCE 6.0
#define NARROWEST_CHANCE 0.7
#define WIDEST_CHANCE 1.5

/* Junk's own contrast lies in about half the box, where the map does too. */
#define CONCENTRATION 2.0

/* Half of the bright junk leaves at least this many deviations more than particles do. */
#define LEAST_EXCESS 3.0

/* The log-likelihood that junk must add to count as found. */
#define LEAST_EVIDENCE 10

/* Dull junk can be told only from particles that match by this many deviations more. */
#define LEAST_LEAD 2.5

/* Leftovers follow Student's law, since ice and neighbours give them long tails. */
enum { FREEDOM = 4 };
#define STUDENT_PEAK 0.375

enum { ROUNDS = 30, MOST_FITTED = 8000 };

static double log_normal(double error, double variance)
{
    return -(error * error / variance + log(2 * FIRN_PI * variance)) / 2;
}

/* By how much an image's contrast raises its match by chance. */
static double contrast_of(const firn_junk_mixture *m, firn_image_fit fit)
{
    return sqrt(1 + CONCENTRATION * fmax(fit.leftover / m->leftover.mean - 1, 0));
}

static double log_excess_of(const firn_junk_mixture *m, firn_image_fit fit)
{
    return log(fmax(fit.leftover - m->leftover.mean, 1e-9));
}

/* A match far below chance is no likelier to be a particle's for that. */
static double log_chance(firn_normal_law chance, double match)
{
    return log_normal(fmax(match - chance.mean, -2), chance.variance);
}

/* What one image says. */
typedef struct {
    double weights[FIRN_KIND_COUNT], log_density;
    double scale_error, scale_noise; /* in the logarithm, if it is a particle */
    double leftover_weight;          /* Student's */
} verdict;

/* Scales are log-normal. With the noise in the logarithm taken at the geometric mean of the match
 * and its expectation, the density is nearly normal where scales do not vary. */
static verdict judge(const firn_junk_mixture *m, firn_image_fit fit)
{
    double match = fmax(fit.match, 0.1), contrast = contrast_of(m, fit);
    double expected = fmax(fit.full_match, 0.1) * exp(m->log_scale.mean);
    double squared = pow(fit.leftover - m->leftover.mean, 2) / m->leftover.variance;
    double log_excess = log_excess_of(m, fit);
    verdict v = {.scale_error = log(match / expected),
                 .scale_noise = 1 / (match * expected),
                 .leftover_weight = (FREEDOM + 1) / (FREEDOM + squared)};
    double usual = log(STUDENT_PEAK) -
                   (log(m->leftover.variance) + (FREEDOM + 1) * log1p(squared / FREEDOM)) / 2;
    double logs[FIRN_KIND_COUNT] = {
        [FIRN_PARTICLE_KIND] =
            usual + log_normal(v.scale_error, m->log_scale.variance + v.scale_noise) - log(match),
        [FIRN_DULL_KIND] = usual + log_chance(m->chances[0], match),
        [FIRN_BRIGHT_KIND] = log_normal(log_excess - m->log_excess.mean, m->log_excess.variance) -
                             log_excess + log_chance(m->chances[1], match / contrast) -
                             log(contrast)};
    double best = -INFINITY, total = 0;
    for (int k = 0; k < FIRN_KIND_COUNT; k++)
        best = fmax(best, logs[k] += log(m->shares[k]));
    for (int k = 0; k < FIRN_KIND_COUNT; k++)
        total += v.weights[k] = exp(logs[k] - best);
    for (int k = 0; k < FIRN_KIND_COUNT; k++)
        v.weights[k] /= total;
    v.log_density = best + log(total);
    return v;
}

/* Weighted sums of 1, x and x^2. */
typedef struct {
    double weight, sum, squares;
} moments;

static void add(moments *m, double weight, double value)
{
    m->weight += weight;
    m->sum += weight * value;
    m->squares += weight * value * value;
}

/* Keeps the deviation within limits, and the old law if there is next to no weight. */
static void update(firn_normal_law *law, moments m, double narrowest, double widest)
{
    if (m.weight <= 1)
        return;
    double mean = m.sum / m.weight, variance = m.squares / m.weight - mean * mean;
    *law = (firn_normal_law){mean, fmin(fmax(variance, narrowest * narrowest), widest * widest)};
}

/* One round of expectation and maximisation. Gives the log-likelihood from before it. */
static double improve(const firn_image_fit *fits, int64_t count, firn_junk_mixture *m)
{
    double likelihood = 0, counts[FIRN_KIND_COUNT] = {0}, all = 0;
    moments scale = {0}, chances[2] = {{0, 0, 0}, {0, 0, 0}}, leftover = {0}, excess = {0};
    for (int64_t i = 0; i < count; i += 1 + count / MOST_FITTED, all++) {
        verdict v = judge(m, fits[i]);
        double real = v.weights[FIRN_PARTICLE_KIND], bright = v.weights[FIRN_BRIGHT_KIND];
        double gain = m->log_scale.variance / (m->log_scale.variance + v.scale_noise);
        likelihood += v.log_density;
        for (int k = 0; k < FIRN_KIND_COUNT; k++)
            counts[k] += v.weights[k];
        add(&scale, real, m->log_scale.mean + gain * v.scale_error);
        scale.squares += real * gain * v.scale_noise;
        add(&chances[0], v.weights[FIRN_DULL_KIND], fits[i].match);
        add(&chances[1], bright, fits[i].match / contrast_of(m, fits[i]));
        add(&leftover, (1 - bright) * v.leftover_weight, fits[i].leftover);
        add(&excess, bright, log_excess_of(m, fits[i]));
    }
    for (int k = 0; k < FIRN_KIND_COUNT; k++)
        m->shares[k] = counts[k] / all;
    update(&m->log_scale, scale, 0.1, 1);
    for (int k = 0; k < 2; k++) {
        update(&m->chances[k], chances[k], NARROWEST_CHANCE, WIDEST_CHANCE);
        m->chances[k].mean = fmin(m->chances[k].mean, HIGHEST_CHANCE);
    }
    update(&m->leftover, leftover, 0.01, 1);
    update(&m->log_excess, excess, 0.4, 1.2);
    m->log_excess.mean = fmax(m->log_excess.mean, log(LEAST_EXCESS * sqrt(m->leftover.variance)));
    return likelihood;
}

firn_junk_mixture firn_junk_mixture_fit(const firn_image_fit *fits, int64_t count)
{
    const firn_junk_mixture without = {.shares[FIRN_PARTICLE_KIND] = 1,
                                       .log_scale = {0, 0.1},
                                       .chances = {{4, 1}, {4, 1}},
                                       .leftover = {1, 0.01},
                                       .log_excess = {0, 1}};
    enum { NO_JUNK, BRIGHT_JUNK, ANY_JUNK, MIXTURE_COUNT };
    firn_junk_mixture mixtures[MIXTURE_COUNT] = {without, without, without};
    double likelihoods[MIXTURE_COUNT] = {0}, full_match = 0;
    mixtures[BRIGHT_JUNK].shares[FIRN_BRIGHT_KIND] = 0.1;
    mixtures[ANY_JUNK].shares[FIRN_DULL_KIND] = mixtures[ANY_JUNK].shares[FIRN_BRIGHT_KIND] = 0.1;
#pragma omp parallel for
    for (int i = 0; i < MIXTURE_COUNT; i++)
        for (int round = 0; round < ROUNDS; round++)
            likelihoods[i] = improve(fits, count, &mixtures[i]);

    for (int64_t i = 0; i < count; i++)
        full_match += fits[i].full_match / (double)count;
    const firn_junk_mixture *any = &mixtures[ANY_JUNK];
    double lead = full_match * exp(any->log_scale.mean) - any->chances[0].mean;
    int best =
        likelihoods[BRIGHT_JUNK] >= likelihoods[NO_JUNK] + LEAST_EVIDENCE ? BRIGHT_JUNK : NO_JUNK;
    if (lead >= LEAST_LEAD && likelihoods[ANY_JUNK] >= likelihoods[best] + LEAST_EVIDENCE)
        best = ANY_JUNK;
    return mixtures[best];
}

double firn_junk_probability(const firn_junk_mixture *mixture, firn_image_fit fit)
{
    return 1 - judge(mixture, fit).weights[FIRN_PARTICLE_KIND];
}
