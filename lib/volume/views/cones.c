#include "volume/views/cones.h"

#include "base/alloc.h"
#include "volume/shells.h"
#include "volume/views/cells.h"

enum { SIDE = 16, CELLS = 3 * SIDE * SIDE };
enum { CROSS, FIRST_POWER, SECOND_POWER, COUNT = FIRN_FSC_BINS, TERMS };

/* The noise is judged in so many directions, each within a cone that has enough coefficients for
 * chance not to look like a preference, and from at least so many shells. */
enum { NOISE_DIRECTIONS = 400, WANTED_COEFFICIENTS = 100, FEWEST_NOISE_SHELLS = 16 };
#define LEAST_NOISE_ANGLE_DEG 6.0

/* Times the sampling of a direction with average noise. */
#define EMPTY_SAMPLING 1e4

static double *terms_of(const firn_cones *cones, int cell, int shell)
{
    return cones->sums + ((int64_t)cell * (cones->last_shell + 1) + shell) * TERMS;
}

firn_status firn_cones_measure(const firn_fourier *first, const firn_fourier *second,
                               int last_shell, firn_cones *out, firn_error *err)
{
    *out = (firn_cones){first->box_px, last_shell, NULL};
    FIRN_TRY(FIRN_ALLOCATE(out->sums, (int64_t)CELLS * (last_shell + 1) * TERMS, err));
    firn_ball ball = firn_fourier_ball(first, firn_shell_end(last_shell));
    /* Each thread takes a run of shells, so they share no sums and each sum keeps its order. */
    int run_count = last_shell / 32 + 1;
#pragma omp parallel for schedule(dynamic)
    for (int run = run_count - 1; run >= 0; run--) {
        int inner = firn_shell_end((int)(last_shell * cbrt((double)run / run_count) + 0.5));
        int outer = firn_shell_end((int)(last_shell * cbrt((run + 1.0) / run_count) + 0.5));
        for (int z = ball.lowest; z <= ball.highest; z++) {
            for (int y = ball.lowest; y <= ball.highest; y++) {
                int end = (int)firn_least(firn_row_length(outer, y, z), ball.highest + 1);
                for (int x = firn_row_length(inner, y, z); x < end; x++) {
                    double *terms =
                        terms_of(out, firn_line_cell(SIDE, (float)x, (float)y, (float)z),
                                 firn_shell(x * x + y * y + z * z));
                    firn_fsc_add(firn_fourier_at(first, y, z)[x], firn_fourier_at(second, y, z)[x],
                                 terms);
                    terms[COUNT]++;
                }
            }
        }
    }
    return FIRN_OK;
}

void firn_cones_release(firn_cones *cones)
{
    free(cones->sums);
    *cones = (firn_cones){0};
}

/* Gives their number. */
static int list_cells(const firn_vector *axis, double half_angle_deg, int cells[CELLS])
{
    double edge = cos(half_angle_deg * FIRN_RAD_PER_DEG);
    int count = 0;
    for (int cell = 0; cell < CELLS; cell++)
        if (!axis || fabs(firn_vector_dot(*axis, firn_line_cell_centre(SIDE, cell))) >= edge)
            cells[count++] = cell;
    return count;
}

static void sum_cells(const firn_cones *cones, const int *cells, int count, int shell,
                      double sums[TERMS])
{
    for (int term = 0; term < TERMS; term++)
        sums[term] = 0;
    for (int i = 0; i < count; i++)
        for (int term = 0; term < TERMS; term++)
            sums[term] += terms_of(cones, cells[i], shell)[term];
}

void firn_cones_fsc(const firn_cones *cones, const firn_vector *axis, double *fsc)
{
    int cells[CELLS], all[CELLS], count = list_cells(axis, FIRN_CONE_HALF_ANGLE_DEG, cells);
    list_cells(NULL, 0, all);
    fsc[0] = 1;
    for (int shell = 1; shell <= cones->box_px / 2; shell++) {
        double sums[TERMS] = {0};
        if (shell <= cones->last_shell)
            sum_cells(cones, cells, count, shell, sums);
        if (shell <= cones->last_shell && sums[COUNT] == 0)
            sum_cells(cones, all, CELLS, shell, sums);
        double powers = sums[FIRST_POWER] * sums[SECOND_POWER];
        fsc[shell] = powers > 0 ? sums[CROSS] / sqrt(powers) : 0;
    }
}

/* The halves' grey scales may differ, which must not count as noise. */
static double noise_of(const double terms[TERMS], double scale)
{
    return fmax(terms[FIRST_POWER] + scale * scale * terms[SECOND_POWER] - 2 * scale * terms[CROSS],
                0);
}

typedef struct {
    double noise, count; /* each coefficient's noise is relative to its shell's mean */
} cell_noise;

/* Gives the number of coefficients. */
static double pool_shells(const firn_cones *cones, int first, int last, cell_noise *pooled)
{
    int all[CELLS];
    double count = 0;
    list_cells(NULL, 0, all);
    for (int shell = first; shell <= last; shell++) {
        double sums[TERMS];
        sum_cells(cones, all, CELLS, shell, sums);
        double scale = sums[SECOND_POWER] > 0 ? sqrt(sums[FIRST_POWER] / sums[SECOND_POWER]) : 1;
        double mean = noise_of(sums, scale) / sums[COUNT];
        for (int cell = 0; cell < CELLS && mean > 0; cell++) {
            const double *terms = terms_of(cones, cell, shell);
            pooled[cell].noise += noise_of(terms, scale) / mean;
            pooled[cell].count += terms[COUNT];
            count += terms[COUNT];
        }
    }
    return count;
}

firn_status firn_cones_coverage(const firn_cones *cones, int resolution_shell, firn_coverage *out,
                                firn_error *err)
{
    cell_noise *pooled = NULL;
    FIRN_TRY(FIRN_ALLOCATE(pooled, CELLS, err));
    int last = (int)firn_least(firn_most(resolution_shell, FEWEST_NOISE_SHELLS), cones->last_shell);
    double count = pool_shells(cones, last / 3 + 1, last, pooled), sampling[NOISE_DIRECTIONS];
    double angle_deg = acos(fmax(1 - WANTED_COEFFICIENTS / count, 0)) / FIRN_RAD_PER_DEG;
    for (int i = 0; i < NOISE_DIRECTIONS; i++) {
        firn_vector axis = firn_spread_line(i, NOISE_DIRECTIONS);
        int cells[CELLS],
            cell_count = list_cells(&axis, fmax(angle_deg, LEAST_NOISE_ANGLE_DEG), cells);
        cell_noise sum = {0};
        for (int k = 0; k < cell_count; k++)
            sum = (cell_noise){sum.noise + pooled[cells[k]].noise,
                               sum.count + pooled[cells[k]].count};
        sampling[i] = sum.count > 0 ? sum.count / sum.noise : 1;
        /* A reconstruction leaves zeros where it has no plane, which is not good sampling. */
        if (sampling[i] > EMPTY_SAMPLING)
            sampling[i] = 1 / EMPTY_SAMPLING;
    }
    free(pooled);
    *out = firn_coverage_of_sampling(sampling, NOISE_DIRECTIONS);
    return FIRN_OK;
}
