/* The odd or the even phase error of an optics group, as a polynomial in the frequency.
 *
 * The unknowns are the sizes of |s|^n cos(m alpha) and |s|^n sin(m alpha). Zernike polynomials are
 * made for a disc of radius 1, and are nearly alike at the frequencies of an image. */
#include <string.h>

#include "base/alloc.h"
#include "methods/ctf/groups.h"
#include "methods/linear.h"

/* A pixel's cost at a phase p is the sum over h of cos[h] cos((h + 1) p) + sin[h] sin((h + 1) p).
 */
typedef struct {
    double cos[2], sin[2];
    double curvature; /* as expected at the best phase */
    double radius;
} pixel_cost;

typedef struct {
    int term_count, pixel_count;
    int n[FIRN_MOST_UNKNOWNS], m[FIRN_MOST_UNKNOWNS];
    pixel_cost *pixels;
    double *terms; /* [pixel][term] */
} problem;

/* A problem without pixels. */
static problem list_terms(const firn_ctf_request *request, bool odd)
{
    problem p = {0};
    int order = odd ? request->odd.order : request->even.order;
    bool tilt_alone = odd && order < 3;
    for (int n = odd; n <= (tilt_alone ? 3 : order); n += 2) {
        for (int m = -n; m <= n; m += 2) {
            if (tilt_alone && abs(m) > 1)
                continue;
            p.n[p.term_count] = n;
            p.m[p.term_count++] = m;
        }
    }
    return p;
}

/* A cosine and its sine are one aberration. Lower orders come first, so a beam tilt is judged by
 * what it adds to a mere shift. */
firn_blocks firn_aberration_blocks(const firn_ctf_request *request, bool odd)
{
    problem p = list_terms(request, odd);
    firn_blocks blocks = {.count = p.term_count};
    for (int t = 0; t < p.term_count; t++)
        while (p.n[blocks.block[t]] != p.n[t] || abs(p.m[blocks.block[t]]) != abs(p.m[t]))
            blocks.block[t]++;
    return blocks;
}

static double term_at(const problem *p, int t, double radius, double angle)
{
    return pow(radius, p->n[t]) * (p->m[t] < 0 ? sin(-p->m[t] * angle) : cos(p->m[t] * angle));
}

/* An odd error turns the prediction by exp(i p). An even one makes C cos p - D sin p of the CTF. */
static pixel_cost cost_of(const firn_pixel_sums *sums, bool odd, double gain, double noise_weight)
{
    double cross = gain * noise_weight, power = gain * cross;
    const double *of = sums->of;
    if (odd)
        return (pixel_cost){.cos = {-cross * of[FIRN_SUM_CROSS]},
                            .sin = {-cross * of[FIRN_SUM_CROSS_IM]},
                            .curvature = power * of[FIRN_SUM_POWER]};
    return (pixel_cost){
        .cos = {-cross * of[FIRN_SUM_CROSS],
                power * (of[FIRN_SUM_POWER] - of[FIRN_SUM_TURNED_POWER]) / 4},
        .sin = {cross * of[FIRN_SUM_TURNED_CROSS], -power * of[FIRN_SUM_MIXED_POWER] / 2},
        .curvature = power * of[FIRN_SUM_TURNED_POWER]};
}

static void list_pixels(const firn_study *study, const firn_pixel_sums *sums, bool odd, problem *p)
{
    const firn_observed_pixels *list = &study->pixels.list;
    const firn_ctf_band *band = odd ? &study->request->odd.band : &study->request->even.band;
    const double *weights = firn_study_noise_weights(study);
    for (int i = 0; i < list->count; i++) {
        int shell = study->pixels.shell[i];
        if (!firn_study_uses(study, band, shell))
            continue;
        double radius = hypot((double)list->sx[i], list->sy[i]),
               angle = atan2((double)list->sy[i], list->sx[i]);
        double *terms = p->terms + (int64_t)p->pixel_count * p->term_count;
        for (int t = 0; t < p->term_count; t++)
            terms[t] = term_at(p, t, radius, angle);
        p->pixels[p->pixel_count] =
            cost_of(&sums[i], odd, study->calibration.gain[shell], weights[shell]);
        p->pixels[p->pixel_count++].radius = radius;
    }
}

static double phase_at(const problem *p, int64_t pixel, const double *sizes)
{
    double phase = 0;
    for (int t = 0; t < p->term_count; t++)
        phase += sizes[t] * p->terms[pixel * p->term_count + t];
    return phase;
}

/* The cost of the pixels up to a radius, and minus its gradient. */
static double evaluate(const problem *p, double reach, const double *sizes, double *pull)
{
    double cost = 0;
    memset(pull, 0, (size_t)p->term_count * sizeof *pull);
    for (int i = 0; i < p->pixel_count; i++) {
        const pixel_cost *pixel = &p->pixels[i];
        const double *terms = p->terms + (int64_t)i * p->term_count;
        if (pixel->radius > reach)
            continue;
        double phase = phase_at(p, i, sizes);
        double c = cos(phase), s = sin(phase), c2 = c * c - s * s, s2 = 2 * c * s;
        cost += pixel->cos[0] * c + pixel->sin[0] * s + pixel->cos[1] * c2 + pixel->sin[1] * s2;
        double slope =
            pixel->sin[0] * c - pixel->cos[0] * s + 2 * (pixel->sin[1] * c2 - pixel->cos[1] * s2);
        for (int t = 0; t < p->term_count; t++)
            pull[t] -= slope * terms[t];
    }
    return cost;
}

static void sum_curvature(const problem *p, double reach, double *matrix)
{
    int count = p->term_count;
    memset(matrix, 0, (size_t)count * count * sizeof *matrix);
    for (int i = 0; i < p->pixel_count; i++) {
        const double *terms = p->terms + (int64_t)i * count;
        for (int t = 0; t < count && p->pixels[i].radius <= reach; t++)
            for (int u = 0; u <= t; u++)
                matrix[t * count + u] += p->pixels[i].curvature * terms[t] * terms[u];
    }
}

/* Fisher's scoring, with steps that are halved until they gain. Gives the cost at the end. */
static double descend(const problem *p, double reach, double *sizes)
{
    enum { MOST_TRIALS = 60 };
    double matrix[FIRN_MOST_UNKNOWNS * FIRN_MOST_UNKNOWNS], pull[FIRN_MOST_UNKNOWNS];
    double step[FIRN_MOST_UNKNOWNS], trial[FIRN_MOST_UNKNOWNS];
    sum_curvature(p, reach, matrix);
    double cost = evaluate(p, reach, sizes, pull), share = 1;
    double hope = firn_solve_normal(p->term_count, matrix, pull, step);
    for (int n = 0; n < MOST_TRIALS && share * hope > 1e-3; n++) {
        for (int t = 0; t < p->term_count; t++)
            trial[t] = sizes[t] + share * step[t];
        double trial_cost = evaluate(p, reach, trial, pull);
        if (!(trial_cost < cost - share * hope / 4)) {
            share /= 2;
            continue;
        }
        cost = trial_cost;
        memcpy(sizes, trial, (size_t)p->term_count * sizeof *sizes);
        hope = firn_solve_normal(p->term_count, matrix, pull, step);
    }
    return cost;
}

/* A large error wraps around at high resolution, so a second descent works its way outwards. */
static double solve(const problem *p, double *sizes)
{
    double outwards[FIRN_MOST_UNKNOWNS] = {0}, pull[FIRN_MOST_UNKNOWNS], largest = 0, cost = 0;
    for (int i = 0; i < p->pixel_count; i++)
        largest = fmax(largest, p->pixels[i].radius);
    double start = evaluate(p, largest, sizes, pull), direct = descend(p, largest, sizes);
    for (int eighths = 4; eighths <= 8; eighths++)
        cost = descend(p, largest * eighths / 8, outwards);
    if (!(cost < direct - 1))
        return start - direct;
    memcpy(sizes, outwards, sizeof outwards);
    return start - cost;
}

void firn_aberration_add(const firn_ctf_request *request, bool odd, const double *sizes,
                         firn_optics_group *group)
{
    problem p = list_terms(request, odd);
    bool tilt_alone = odd && request->odd.order < 3;
    for (int t = 0; t < p.term_count; t++) {
        if (tilt_alone && p.n[t] == 3 && sizes[t] != 0)
            *(p.m[t] < 0 ? &group->beam_tilt_y_mrad : &group->beam_tilt_x_mrad) +=
                sizes[t] / firn_coma_per_mrad(group);
        else
            firn_zernike_add_power(odd ? &group->odd : &group->even, p.n[t], p.m[t], sizes[t]);
    }
    if (odd && !tilt_alone)
        firn_coma_move_to_tilt(group);
}

double firn_aberration_rms_rad(const firn_ctf_request *request, bool odd, const double *sizes,
                               double frequency)
{
    enum { RINGS = 16, ANGLES = 24 };
    problem p = list_terms(request, odd);
    double squares = 0;
    for (int ring = 0; ring < RINGS; ring++) {
        double radius = frequency * sqrt((ring + 0.5) / RINGS);
        for (int a = 0; a < ANGLES; a++) {
            double phase = 0;
            for (int t = 0; t < p.term_count; t++)
                if (abs(p.m[t]) != 1 || p.n[t] > 3)
                    phase += sizes[t] * term_at(&p, t, radius, FIRN_PI * a / ANGLES);
            squares += phase * phase;
        }
    }
    return sqrt(squares / RINGS / ANGLES);
}

firn_status firn_fit_aberration(const firn_study *study, const firn_pixel_sums *sums, bool odd,
                                firn_finding *finding, firn_error *err)
{
    problem p = list_terms(study->request, odd);
    FIRN_TRY(FIRN_ALLOCATE(p.pixels, study->pixels.list.count, err));
    firn_status status =
        FIRN_ALLOCATE(p.terms, (int64_t)study->pixels.list.count * p.term_count, err);
    if (status == FIRN_OK) {
        list_pixels(study, sums, odd, &p);
        *finding = (firn_finding){.unknown_count = p.term_count};
        finding->gain = solve(&p, finding->change);
        sum_curvature(&p, INFINITY, finding->matrix);
        double squares = 0;
        for (int i = 0; i < p.pixel_count; i++) {
            finding->signal += p.pixels[i].curvature;
            squares += pow(phase_at(&p, i, finding->change), 2) / p.pixel_count;
        }
        finding->change_rad = sqrt(squares);
    }
    free(p.terms);
    free(p.pixels);
    return status;
}
