#include "methods/states/junk_mixture.h"

#include "base/math.h"

/* A search tries some million distinct poses, so the best of them matches pure noise by about five
 * deviations. These bound the mean and the deviation of a match by chance. */
#define HIGHEST_CHANCE 6.0
#define NARROWEST_CHANCE 0.7
#define WIDEST_CHANCE 1.5

/* Junk's own contrast lies in about half the box, where the map does too. */
#define CONCENTRATION 2.0

/* Bright junk leaves at least this many deviations more than particles do, on average. */
#define LEAST_EXCESS 4.0

/* The log-likelihood that junk must add to count as found. */
#define LEAST_EVIDENCE 10

/* Leftovers follow Student's law, since ice and neighbours give them long tails. */
enum { FREEDOM = 4 };

enum { ROUNDS = 30, MOST_FITTED = 8000 };

static double log_normal(double error, double variance)
{
    return -(error * error / variance + log(2 * FIRN_PI * variance)) / 2;
}

/* Of shape 2, and so without density at 0. */
static double log_gamma(double value, double mean)
{
    return log(4 * value / (mean * mean)) - 2 * value / mean;
}

/* By how much an image's contrast raises its match by chance. */
static double contrast_of(const firn_junk_mixture *m, firn_image_fit fit)
{
    return sqrt(1 + CONCENTRATION * fmax(fit.leftover / m->leftover - 1, 0));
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
    double match = fmax(fit.match, 0.1), expected = fmax(fit.full_match, 0.1) * exp(m->log_scale);
    double excess = fit.leftover - m->leftover, contrast = contrast_of(m, fit);
    double squared = excess * excess / m->leftover_variance;
    verdict v = {.scale_error = log(match / expected),
                 .scale_noise = 1 / (match * expected),
                 .leftover_weight = (FREEDOM + 1) / (FREEDOM + squared)};
    double usual = log(0.375) - (log(m->leftover_variance) + 5 * log1p(squared / FREEDOM)) / 2;
    double logs[FIRN_KIND_COUNT] = {
        [FIRN_PARTICLE_KIND] =
            usual + log_normal(v.scale_error, m->log_scale_variance + v.scale_noise) - log(match),
        [FIRN_DULL_KIND] = usual + log_normal(fmax(match - m->chance, -2), m->chance_variance),
        [FIRN_BRIGHT_KIND] =
            log_gamma(fmax(excess, 1e-9), m->excess) +
            log_normal(fmax(match / contrast - m->chance, -2), m->chance_variance) - log(contrast)};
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

static double mean_of(moments m, double otherwise)
{
    return m.weight > 1 ? m.sum / m.weight : otherwise;
}

static double variance_of(moments m, double least, double most)
{
    double variance = m.weight > 1 ? m.squares / m.weight - pow(m.sum / m.weight, 2) : least;
    return fmin(fmax(variance, least), most);
}

/* One round of expectation and maximisation. Gives the log-likelihood from before it. */
static double improve(const firn_image_fit *fits, int64_t count, firn_junk_mixture *m)
{
    double likelihood = 0, counts[FIRN_KIND_COUNT] = {0}, all = 0;
    moments scale = {0}, chance = {0}, leftover = {0}, excess = {0};
    for (int64_t i = 0; i < count; i += 1 + count / MOST_FITTED, all++) {
        verdict v = judge(m, fits[i]);
        double real = v.weights[FIRN_PARTICLE_KIND], bright = v.weights[FIRN_BRIGHT_KIND];
        double gain = m->log_scale_variance / (m->log_scale_variance + v.scale_noise);
        likelihood += v.log_density;
        for (int k = 0; k < FIRN_KIND_COUNT; k++)
            counts[k] += v.weights[k];
        add(&scale, real, m->log_scale + gain * v.scale_error);
        scale.squares += real * gain * v.scale_noise;
        add(&chance, 1 - real, fits[i].match / contrast_of(m, fits[i]));
        add(&leftover, (1 - bright) * v.leftover_weight, fits[i].leftover);
        add(&excess, bright, fits[i].leftover - m->leftover);
    }
    for (int k = 0; k < FIRN_KIND_COUNT; k++)
        m->shares[k] = counts[k] / all;
    m->log_scale = mean_of(scale, m->log_scale);
    m->log_scale_variance = variance_of(scale, 0.01, 1);
    m->chance = fmin(mean_of(chance, m->chance), HIGHEST_CHANCE);
    m->chance_variance = variance_of(chance, pow(NARROWEST_CHANCE, 2), pow(WIDEST_CHANCE, 2));
    m->leftover = mean_of(leftover, m->leftover);
    m->leftover_variance = variance_of(leftover, 1e-4, 1);
    m->excess = fmax(mean_of(excess, m->excess), LEAST_EXCESS * sqrt(m->leftover_variance));
    return likelihood;
}

firn_junk_mixture firn_junk_mixture_fit(const firn_image_fit *fits, int64_t count)
{
    firn_junk_mixture without = {{1, 0, 0}, 0, 0.1, 4, 1, 1, 0.01, 1}, mixtures[2] = {without};
    double likelihoods[2] = {0, 0};
    mixtures[1] = without;
    mixtures[1].shares[FIRN_DULL_KIND] = mixtures[1].shares[FIRN_BRIGHT_KIND] = 0.1;
#pragma omp parallel for
    for (int i = 0; i < 2; i++)
        for (int round = 0; round < ROUNDS; round++)
            likelihoods[i] = improve(fits, count, &mixtures[i]);
    return mixtures[likelihoods[1] - likelihoods[0] >= LEAST_EVIDENCE];
}

double firn_junk_probability(const firn_junk_mixture *mixture, firn_image_fit fit)
{
    return 1 - judge(mixture, fit).weights[FIRN_PARTICLE_KIND];
}
