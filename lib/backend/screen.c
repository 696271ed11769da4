#include "backend/screen.h"

#include <string.h>

/* Features are added until they leave out this share of the power that depends on psi, or so little
 * that no bound would gain from more. */
#define OMITTED_SHARE 0.05f
#define NEGLIGIBLE_POWER 0.5f

/* Below this size there are too few rings. */
enum { SMALLEST_SIZE = 8, POWER_STEPS = 8 };

/* A significant run seldom ends more than 3 deeper than the share that it leaves out. A search for
 * peaks starts from the best few views however faint they are. */
static firn_screen_rule rule_for(const firn_search *search)
{
    double depth = fmin(3 - log(1 - search->adaptive_fraction), FIRN_NEGLIGIBLE_LOG_WEIGHT);
    return (firn_screen_rule){(float)depth, search->peaks.enabled ? FIRN_SCREEN_MOST_LEADERS : 1};
}

bool firn_screen_pays(const firn_search *search, int64_t direction_count, double least_pairs)
{
    const firn_plane *plane = search->imaging.plane;
    int psi_count = search->grid.psi_count;
    if (search->exhaustive || !search->direction_prior || plane->correlation ||
        psi_count % 2 != 0 || plane->coarse_size < SMALLEST_SIZE ||
        plane->coarse_size > FIRN_SCREEN_LARGEST_SIZE)
        return false;
    /* To expand an image is to score it against a quarter as many slices as it has pixels. */
    double slice_count = (double)direction_count * psi_count / 2;
    return slice_count >= plane->coarse_count &&
           direction_count >= 4 * rule_for(search).leader_count &&
           slice_count * (double)search->particle_count >= least_pairs;
}

/* Two rings a pixel, and angles enough for a reference that fills its box. */
static firn_polar_grid polar_grid_for(const firn_plane *plane)
{
    float least = INFINITY, most = 0;
    for (int i = 0; i < plane->coarse_count; i++) {
        float radius = hypotf(plane->qx[i], plane->qy[i]);
        least = plane->coarse_match[i] > 0 ? fminf(least, radius) : least;
        most = fmaxf(most, radius);
    }
    int ring_count = plane->coarse_size - 1;
    return (firn_polar_grid){ring_count, (int)(FIRN_PI * plane->coarse_size / 2) + 2, least,
                             (most - least) / (float)(ring_count - 1)};
}

static float typical_weight(const firn_search *search, int shell)
{
    float sum = 0, count = 0;
    for (int g = 0; g < search->imaging.group_count; g++) {
        const float *noise_weight = search->imaging.groups[g].noise_weight;
        sum += noise_weight ? noise_weight[shell] : 0;
        count += noise_weight ? 1 : 0;
    }
    return sum / count * (search->ctf_power ? search->ctf_power[shell] : 1);
}

firn_status firn_screen_plan(const firn_search *search, firn_pool *pool, firn_screen *screen,
                             firn_error *err)
{
    firn_polar_grid polar = polar_grid_for(search->imaging.plane);
    int64_t angles = polar.angle_count;
    *screen = (firn_screen){
        .rule = rule_for(search), .polar = polar, .wave_count = 2 * polar.angle_count};
    FIRN_TRY(FIRN_TAKE(pool, screen->qx, polar.ring_count * angles, err));
    FIRN_TRY(FIRN_TAKE(pool, screen->qy, polar.ring_count * angles, err));
    FIRN_TRY(FIRN_TAKE(pool, screen->waves, screen->wave_count * angles, err));
    FIRN_TRY(FIRN_TAKE(pool, screen->ring_weight, polar.ring_count, err));
    for (int a = 0; a < angles; a++) {
        float angle = (float)(FIRN_PI * a / (double)angles);
        for (int wave = 0; wave < screen->wave_count; wave++)
            screen->waves[a * screen->wave_count + wave] = firn_wave(wave, angle) / (float)angles;
        for (int ring = 0; ring < polar.ring_count; ring++) {
            float radius = polar.first_radius + (float)ring * polar.ring_step;
            screen->qx[ring * angles + a] = radius * cosf(angle);
            screen->qy[ring * angles + a] = radius * sinf(angle);
        }
    }
    for (int ring = 0; ring < polar.ring_count; ring++) {
        float pixels = (float)FIRN_PI * (1 + (float)ring / 2) / 2;
        screen->ring_weight[ring] = pixels * typical_weight(search, 1 + ring / 2);
    }
    return FIRN_OK;
}

/* One harmonic's weighted covariance, less the features taken from it, and its next profile. */
typedef struct {
    int rings;
    float *matrix, *vector, *product;
    float strength; /* of the vector */
} harmonic;

static float dot(const float *a, const float *b, int count)
{
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static float *row_of(const harmonic *h, int ring)
{
    return h->matrix + (int64_t)ring * h->rings;
}

static float trace_of(const harmonic *h)
{
    float sum = 0;
    for (int i = 0; i < h->rings; i++)
        sum += row_of(h, i)[i];
    return sum;
}

/* Power iteration from the heaviest row. It need not converge: any unit vector is a valid profile,
 * and its strength is exact. */
static void find_profile(harmonic *h)
{
    int heaviest = 0;
    for (int i = 1; i < h->rings; i++)
        heaviest = row_of(h, i)[i] > row_of(h, heaviest)[heaviest] ? i : heaviest;
    memcpy(h->product, row_of(h, heaviest), (size_t)h->rings * sizeof(float));
    h->strength = 0;
    for (int step = 0; step < POWER_STEPS; step++) {
        float length = sqrtf(dot(h->product, h->product, h->rings));
        if (!(length > 1e-15f && length < INFINITY))
            return;
        for (int i = 0; i < h->rings; i++)
            h->vector[i] = h->product[i] / length;
        for (int i = 0; i < h->rings; i++)
            h->product[i] = dot(row_of(h, i), h->vector, h->rings);
    }
    h->strength = dot(h->vector, h->product, h->rings);
}

/* Projects the profile out of the matrix, and finds the next. */
static void advance(harmonic *h)
{
    for (int i = 0; i < h->rings; i++) {
        float *row = row_of(h, i), u = h->vector[i], rest = h->product[i] - h->strength * u;
#pragma omp simd
        for (int j = 0; j < h->rings; j++)
            row[j] -= u * h->product[j] + rest * h->vector[j];
    }
    find_profile(h);
}

/* A profile without strength gives a feature that is zero. */
static void add_feature(const harmonic *h, int wave, firn_screen *screen)
{
    int64_t feature = screen->feature_count++;
    screen->feature_wave[feature] = wave;
    screen->strength[feature] = fmaxf(h->strength, 0);
    for (int i = 0; i < h->rings; i++) {
        if (!(h->strength > 0 && screen->ring_weight[i] > 0))
            continue;
        float scale = sqrtf(screen->ring_weight[i]) / sqrtf(h->strength);
        screen->analysis[feature * h->rings + i] = h->vector[i] * scale;
        screen->profile[feature * h->rings + i] = h->vector[i] / scale;
    }
}

/* Afterwards each matrix is that of one wave. */
static void weigh_harmonic(const firn_screen *screen, int m, harmonic *h)
{
    for (int i = 0; i < h->rings; i++)
        h->vector[i] = sqrtf(screen->ring_weight[i] * (m > 0 ? 0.5f : 1));
    for (int i = 0; i < h->rings; i++)
        for (int j = 0; j < h->rings; j++)
            row_of(h, i)[j] *= h->vector[i] * h->vector[j];
    find_profile(h);
}

static void choose_features(harmonic *harmonics, int most, firn_screen *screen)
{
    int count = screen->polar.angle_count;
    float left = 0;
    for (int m = 1; m < count; m++)
        left += 2 * trace_of(&harmonics[m]);
    float enough = fmaxf(OMITTED_SHARE * left, NEGLIGIBLE_POWER);
    left += trace_of(harmonics);
    while (screen->feature_count + 2 <= most && (left > enough || screen->feature_count == 0)) {
        int m = 0;
        for (int other = 1; other < count; other++)
            m = harmonics[other].strength > harmonics[m].strength ? other : m;
        harmonic *h = &harmonics[m];
        if (!(h->strength > 0))
            break;
        for (int sine = 0; sine < 2; sine++) {
            add_feature(h, m == 0 ? 0 : 2 * m + sine, screen);
            left -= h->strength;
            if (m == 0 || sine)
                advance(h);
        }
    }
}

static void describe_omitted(const harmonic *harmonics, firn_screen *screen)
{
    float total = 0;
    for (int i = 0; i < screen->polar.ring_count; i++) {
        for (int m = 0; m < screen->polar.angle_count; m++)
            screen->omitted[i] += (m > 0 ? 2.0f : 1.0f) * fmaxf(row_of(&harmonics[m], i)[i], 0);
        total += screen->omitted[i];
    }
    for (int i = 0; i < screen->polar.ring_count; i++) {
        float weight = screen->ring_weight[i];
        screen->omitted[i] = total > 0 && weight > 0 ? screen->omitted[i] / total / weight : 0;
    }
}

firn_status firn_screen_fit(const firn_plane *plane, float *covariance, firn_pool *pool,
                            firn_screen *screen, firn_error *err)
{
    int count = screen->polar.angle_count, most = plane->coarse_count;
    int64_t rings = screen->polar.ring_count;
    harmonic *harmonics;
    float *vectors;
    FIRN_TRY(FIRN_TAKE(pool, harmonics, count, err));
    FIRN_TRY(FIRN_TAKE(pool, vectors, 2 * rings * count, err));
    FIRN_TRY(FIRN_TAKE(pool, screen->feature_wave, most, err));
    FIRN_TRY(FIRN_TAKE(pool, screen->feature_column, most, err));
    FIRN_TRY(FIRN_TAKE(pool, screen->strength, most, err));
    FIRN_TRY(FIRN_TAKE(pool, screen->analysis, most * rings, err));
    FIRN_TRY(FIRN_TAKE(pool, screen->profile, most * rings, err));
    FIRN_TRY(FIRN_TAKE(pool, screen->omitted, rings, err));
    for (int m = 0; m < count; m++, vectors += 2 * rings) {
        harmonics[m] =
            (harmonic){(int)rings, covariance + m * rings * rings, vectors, vectors + rings, 0};
        weigh_harmonic(screen, m, &harmonics[m]);
    }
    choose_features(harmonics, most, screen);
    describe_omitted(harmonics, screen);
    int used[2] = {0};
    for (int f = 0; f < screen->feature_count; f++)
        screen->feature_column[f] = used[firn_wave_is_imaginary(screen->feature_wave[f])]++;
    screen->column_count = used[0] > used[1] ? used[0] : used[1];
    return FIRN_OK;
}
