#include "volume/correlation.h"

#include <omp.h>
#include <string.h>

#include "fourier/ball.h"
#include "volume/image_math.h"
#include "volume/mask.h"
#include "volume/phases.h"
#include "volume/volume_math.h"

#define RANDOMISE_BELOW 0.8

/* The correction starts this many shells after the first with random phases. */
enum { UNCORRECTED_SHELLS = 2 };

/* The coefficients of a map within a radius, in the layout of an unpadded grid. */
typedef struct {
    firn_volume_grid grid;
    firn_buffer voxels;
} ball;

struct firn_correlator {
    int box_px;
    firn_volume_transform *transform;
    firn_buffer work, map;
    ball balls[2];
    double *sums; /* [section][shell][cross, first power, second power] */
};

firn_status firn_correlator_create(int box_px, firn_correlator **out, firn_error *err)
{
    firn_correlator *c = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(c, 1, err));
    c->box_px = box_px;
    int64_t shell_count = box_px / 2 + 1;
    firn_status status = FIRN_ALLOCATE(c->sums, 3 * shell_count * box_px, err);
    if (status == FIRN_OK)
        status =
            firn_volume_transform_create(box_px, box_px, omp_get_max_threads(), &c->transform, err);
    if (status == FIRN_OK)
        *out = c;
    else
        firn_correlator_free(c);
    return status;
}

void firn_correlator_free(firn_correlator *correlator)
{
    if (!correlator)
        return;
    firn_volume_transform_free(correlator->transform);
    firn_buffer_release(&correlator->work);
    firn_buffer_release(&correlator->map);
    firn_buffer_release(&correlator->balls[0].voxels);
    firn_buffer_release(&correlator->balls[1].voxels);
    free(correlator->sums);
    free(correlator);
}

int firn_correlator_box(const firn_correlator *correlator)
{
    return correlator->box_px;
}

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

static firn_complex *row_of(const ball *b, int y, int z)
{
    return (firn_complex *)b->voxels.memory + firn_volume_index(b->grid, 0, y, z);
}

static void store_row(void *context, int y, int z, int count, const firn_complex *row)
{
    memcpy(row_of(context, y, z), row, (size_t)count * sizeof *row);
}

static int64_t map_voxels(const firn_correlator *c)
{
    return (int64_t)c->box_px * c->box_px * c->box_px;
}

/* map may be the correlator's own. */
static firn_status transform(firn_correlator *c, const float *map, const float *mask, int radius,
                             ball *b, firn_error *err)
{
    if (mask) {
        FIRN_TRY(firn_buffer_reserve(&c->map, map_voxels(c), sizeof *map, err));
        firn_mask_multiply(mask, map_voxels(c), map, c->map.memory);
        map = c->map.memory;
    }
    /* Room for any radius: only the pages that are touched take memory. */
    firn_volume_grid whole = {.reach = c->box_px / 2};
    FIRN_TRY(firn_buffer_reserve(&b->voxels, (int64_t)firn_volume_voxels(whole),
                                 sizeof(firn_complex), err));
    b->grid = (firn_volume_grid){c->box_px, 1, radius, smaller(radius, whole.reach), false};
    return firn_volume_forward(c->transform, map, NULL, radius, store_row, b, &c->work, err);
}

/* The Nyquist frequency counts as positive. */
static int lowest_frequency(int box_px, int last_shell)
{
    return -smaller(last_shell, (box_px - 1) / 2);
}

static void sum_section(const firn_correlator *c, int last_shell, int z, double *sums)
{
    memset(sums, 0, 3 * (size_t)(last_shell + 1) * sizeof *sums);
    for (int y = lowest_frequency(c->box_px, last_shell); y <= last_shell; y++) {
        const firn_complex *a = row_of(&c->balls[0], y, z), *b = row_of(&c->balls[1], y, z);
        int count = firn_row_length(last_shell * last_shell + last_shell, y, z);
        for (int x = 0; x < count; x++) {
            double *bin = sums + 3 * firn_shell(x * x + y * y + z * z);
            bin[0] += (double)a[x].re * b[x].re + (double)a[x].im * b[x].im;
            bin[1] += (double)a[x].re * a[x].re + (double)a[x].im * a[x].im;
            bin[2] += (double)b[x].re * b[x].re + (double)b[x].im * b[x].im;
        }
    }
}

static void correlate_balls(firn_correlator *c, int last_shell, double *fsc)
{
    int lowest = lowest_frequency(c->box_px, last_shell), size = 3 * (last_shell + 1);
#pragma omp parallel for schedule(dynamic, 2)
    for (int z = lowest; z <= last_shell; z++)
        sum_section(c, last_shell, z, c->sums + (size_t)(z - lowest) * size);
    for (int section = 1; section <= last_shell - lowest; section++) {
        for (int i = 0; i < size; i++)
            c->sums[i] += c->sums[(size_t)section * size + i];
    }
    memset(fsc, 0, (size_t)(c->box_px / 2 + 1) * sizeof *fsc);
    for (int j = 1; j <= last_shell; j++) {
        double norm = sqrt(c->sums[3 * j + 1] * c->sums[3 * j + 2]);
        fsc[j] = norm > 0 ? c->sums[3 * j] / norm : 0;
    }
    fsc[0] = 1;
}

/* Leaves the transforms in the balls. */
firn_status firn_correlate_maps(firn_correlator *correlator, const float *const maps[2],
                                const float *mask, int last_shell, double *fsc, firn_error *err)
{
    last_shell = smaller(last_shell, correlator->box_px / 2);
    for (int h = 0; h < 2; h++)
        FIRN_TRY(transform(correlator, maps[h], mask, last_shell + FIRN_MARGIN_SHELLS,
                           &correlator->balls[h], err));
    correlate_balls(correlator, last_shell, fsc);
    return FIRN_OK;
}

typedef struct {
    const ball *coefficients;
    firn_scrambler scrambler;
} scrambled_ball;

static void load_scrambled_row(void *context, int y, int z, int count, firn_complex *row)
{
    const scrambled_ball *s = context;
    memcpy(row, row_of(s->coefficients, y, z), (size_t)count * sizeof *row);
    firn_scramble_row(&s->scrambler, y, z, count, row);
}

/* The masked FSC of the maps in the balls, with random phases. Their scale does not matter. */
static firn_status correlate_scrambled(firn_correlator *c, const float *mask, int first_shell,
                                       int last_shell, firn_draw_key key, double *fsc,
                                       firn_error *err)
{
    FIRN_TRY(firn_buffer_reserve(&c->map, map_voxels(c), sizeof(float), err));
    for (int h = 0; h < 2; h++) {
        ball *b = &c->balls[h];
        key.item = h;
        scrambled_ball s = {.coefficients = b};
        firn_scrambler_start(c->box_px, first_shell, key, &s.scrambler);
        FIRN_TRY(firn_volume_inverse(c->transform, b->grid.radius, load_scrambled_row, &s,
                                     c->map.memory, &c->work, err));
        FIRN_TRY(transform(c, c->map.memory, mask, last_shell + 1, b, err));
    }
    correlate_balls(c, last_shell, fsc);
    return FIRN_OK;
}

/* last_shell + 1 if there is none. */
static int first_noisy_shell(const double *fsc, int last_shell)
{
    int shell = 1;
    while (shell <= last_shell && fsc[shell] >= RANDOMISE_BELOW)
        shell++;
    return shell;
}

firn_status firn_correlator_run(void *correlator, const firn_fsc_task *task, double *fsc,
                                firn_error *err)
{
    if (task->first_random_shell > 0)
        return correlate_scrambled(correlator, task->mask, task->first_random_shell,
                                   task->last_shell, task->key, fsc, err);
    return firn_correlate_maps(correlator, task->maps, task->mask, task->last_shell, fsc, err);
}

static firn_status correct(firn_fsc_function *correlate, void *context, int nyquist,
                           firn_fsc_task masked, double *spare, double *fsc, firn_error *err)
{
    int last_shell = masked.last_shell;
    double *noise = spare, *whole = spare;
    firn_fsc_task plain = masked, scrambled = masked;
    plain.mask = NULL;
    FIRN_TRY(correlate(context, &plain, fsc, err));
    int first_shell = first_noisy_shell(fsc, last_shell);
    if (first_shell > last_shell && last_shell < nyquist) {
        plain.last_shell = nyquist;
        FIRN_TRY(correlate(context, &plain, whole, err));
        first_shell = first_noisy_shell(whole, nyquist);
    }
    if (first_shell > nyquist)
        return FIRN_OK;
    scrambled.first_random_shell = first_shell;
    if (first_shell + UNCORRECTED_SHELLS <= last_shell)
        FIRN_TRY(correlate(context, &scrambled, noise, err));
    FIRN_TRY(correlate(context, &masked, fsc, err));
    for (int j = first_shell + UNCORRECTED_SHELLS; j <= last_shell; j++)
        fsc[j] = fsc[j] > noise[j] && noise[j] < 1 ? (fsc[j] - noise[j]) / (1 - noise[j]) : 0;
    return FIRN_OK;
}

firn_status firn_fsc_correct_for_mask(firn_fsc_function *correlate, void *context, int box_px,
                                      firn_fsc_task masked, double *fsc, firn_error *err)
{
    double *spare = NULL;
    FIRN_TRY(FIRN_ALLOCATE(spare, box_px / 2 + 1, err));
    masked.last_shell = smaller(masked.last_shell, box_px / 2);
    firn_status status = correct(correlate, context, box_px / 2, masked, spare, fsc, err);
    free(spare);
    return status;
}
