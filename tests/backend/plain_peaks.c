/* A search off the grid, with the sums over pixels as plain loops in double precision and slopes
 * from differences. The steps between those sums are the shared ones of backend/peak_math.h. */
#include "backend/peak_math.h"
#include "tests/backend/plain_visit.h"

static firn_matrix matrix_of(const firn_peak_frame *frame)
{
    firn_matrix a;
    for (int i = 0; i < 9; i++)
        a.m[i / 3][i % 3] = frame->axes[i / 3][i % 3];
    return a;
}

/* The prediction in the image's own frame, with one of the five parameters moved. */
static double complex predicted(const visit *v, const firn_peak_frame *frame, int parameter,
                                double change, int i)
{
    firn_matrix a = matrix_of(frame);
    double complex shift = image_shift(v->scene, v->particle, frame->shift);
    if (parameter < 3) {
        firn_vector axis = {parameter == 0, parameter == 1, parameter == 2};
        firn_matrix turn = firn_axis_rotation(axis, -change);
        a = firn_matrix_product(&turn, &a);
    } else {
        firn_shift unit = {parameter == 3 ? 1 : 0, parameter == 4 ? 1 : 0};
        shift += change * image_shift(v->scene, v->particle, unit);
    }
    return v->particle->scale * v->predict[i] *
           cube_read(v->references[0], point_at(v->plane, &a, i)) / phase_at(v->plane, shift, i);
}

static void measure(const visit *v, const firn_peak_frame *frame, int count, float *result)
{
    const double change = 1e-8;
    const firn_plane *plane = v->plane;
    double sums[FIRN_PEAK_SUM_COUNT] = {0};
    for (int i = 0; i < count; i++) {
        double w = plane->match[i] * v->noise_weight[i];
        double frequency =
            2 * FIRN_PI * length_of((int)plane->kx[i], (int)plane->ky[i], 0) / plane->box_px;
        double complex x = v->masked[i], p = predicted(v, frame, 0, 0, i);
        double complex slopes[FIRN_POSE_PARAMETERS];
        sums[FIRN_PEAK_SCORE] += w * (squared_modulus(x) - squared_modulus(x - p)) / 2;
        sums[FIRN_PEAK_AGREEMENT] += w * frequency * frequency * creal(x * conj(p));
        for (int m = 0; m < FIRN_POSE_PARAMETERS; m++) {
            slopes[m] = (predicted(v, frame, m, change, i) - p) / change;
            sums[FIRN_PEAK_SLOPE + m] += w * creal((x - p) * conj(slopes[m]));
            for (int n = 0; n <= m; n++)
                sums[FIRN_PEAK_CURVATURE + firn_triangle_index(m, n)] +=
                    w * creal(slopes[m] * conj(slopes[n]));
        }
    }
    for (int i = 0; i < FIRN_PEAK_SUM_COUNT; i++)
        result[i] = (float)sums[i];
}

/* The first sample of each view is its best. */
static void start(const visit *v, sample_list coarse, firn_peak *peaks)
{
    const firn_search *search = &v->scene->search;
    const float *shift_priors = v->scene->batch.shift_prior + v->index * search->shift_count;
    firn_seed seeds[FIRN_SEED_COUNT];
    pose views[FIRN_SEED_COUNT];
    int count = 0;
    for (int i = 0; i < coarse.count && count < FIRN_SEED_COUNT; i++) {
        pose h = coarse.items[i].pose;
        bool seen = false;
        for (int j = 0; j < count; j++)
            seen |= views[j].direction == h.direction && views[j].psi == h.psi;
        if (seen)
            continue;
        firn_matrix a = orientation_of(v->scene, v->particle, h);
        firn_slice_axes axes = firn_slice_axes_of(&a);
        views[count] = h;
        seeds[count++] = firn_seed_at(axes.x, axes.y, search->shifts[h.fine_shift], h.direction,
                                      (float)(coarse.items[i].prior - shift_priors[h.fine_shift]));
    }
    firn_peaks_start(&search->peaks, v->particle, seeds, count, peaks);
}

static void add_point(visit *v, firn_sigma_point point, moments *m, outcome *o)
{
    const firn_plane *plane = v->plane;
    firn_matrix a = matrix_of(&point.frame);
    double complex shift = image_shift(v->scene, v->particle, point.frame.shift);
    double complex *phases = SCRATCH(double complex, plane->count);
    for (int i = 0; i < plane->count; i++) {
        double squared = plane->kx[i] * plane->kx[i] + plane->ky[i] * plane->ky[i];
        phases[i] = phase_at(plane, shift, i) * exp(point.damping * squared);
    }
    for (int i = 0; i < plane->predicted_count; i++)
        v->slice[i] = cube_read(v->references[0], point_at(plane, &a, i));
    add_slice(v, 0, &a, phases, point.weight, m, o);
}

bool search_peaks(visit *v, sample_list coarse, outcome *o)
{
    const firn_plane *plane = v->plane;
    const firn_peak_rule *rule = &v->scene->search.peaks;
    firn_peak *peaks = SCRATCH(firn_peak, FIRN_PEAK_COUNT);
    start(v, coarse, peaks);
    for (int level = 0; level < plane->level_count; level++) {
        for (int i = 0; i < FIRN_PEAK_COUNT; i++) {
            for (bool again = firn_peak_is_live(&peaks[i]); again;) {
                float sums[FIRN_PEAK_SUM_COUNT];
                measure(v, &peaks[i].frame, plane->level_ends[level], sums);
                again = firn_peak_advance(rule, &v->particle->start, i == 0,
                                          level == plane->level_count - 1, sums, &peaks[i]);
            }
        }
        firn_peaks_thin(rule, plane, level, peaks);
    }
    firn_posterior *posterior = &o->posteriors[v->index];
    if (!firn_peaks_conclude(rule, coarse.count > 0, peaks, posterior))
        return false;

    moments m = {0};
    for (int i = 0; i < FIRN_PEAK_COUNT; i++) {
        o->direction_weights[peaks[i].direction] += peaks[i].weight;
        for (int n = 0; n < firn_peak_point_count(plane, &peaks[i]); n++)
            add_point(v, firn_peak_point(rule, plane, &peaks[i], n), &m, o);
    }
    posterior->scale_cross = (float)m.scale_cross;
    posterior->scale_power = (float)m.scale_power;
    for (int i = 0; i < plane->count; i++)
        posterior->log_evidence -=
            plane->match[i] * v->noise_weight[i] * squared_modulus(v->masked[i]) / 2;
    return true;
}
