#include "volume/shells.h"

#include <string.h>

void firn_sum_rows(firn_ball ball, firn_row_terms *add_row, const void *context, int bin_count,
                   double *bins)
{
    int z_lowest = ball.planar ? 0 : ball.lowest, z_highest = ball.planar ? 0 : ball.highest;
    memset(bins, 0, (size_t)bin_count * sizeof *bins);
#pragma omp parallel for ordered schedule(static, 1) if (!ball.planar)
    for (int z = z_lowest; z <= z_highest; z++) {
        double section[bin_count];
        memset(section, 0, sizeof section);
        for (int y = ball.lowest; y <= ball.highest; y++) {
            int count = firn_ball_row_length(&ball, y, z);
            if (count > 0)
                add_row(context, y, z, count, section);
        }
#pragma omp ordered
        for (int i = 0; i < bin_count; i++)
            bins[i] += section[i];
    }
}

void firn_average_rows(firn_ball ball, firn_row_terms *add_row, const void *context,
                       int shell_count, double *means)
{
    double bins[shell_count][2];
    firn_sum_rows(ball, add_row, context, 2 * shell_count, (double *)bins);
    for (int j = 0; j < shell_count; j++)
        means[j] = bins[j][1] > 0 ? bins[j][0] / bins[j][1] : 0;
}

void firn_fsc_from_bins(const double *bins, int stride, int shell_count, double *fsc)
{
    for (int j = 0; j < shell_count; j++, bins += stride) {
        double norm = sqrt(bins[1] * bins[2]);
        fsc[j] = j == 0 ? 1 : norm > 0 ? bins[0] / norm : 0;
    }
}

/* ---- Of the coefficients that a transform holds ---- */

typedef struct {
    const firn_fourier *first, *second;
    firn_shell_mean kind;
} transforms;

/* What is held, up to the end of a shell. */
static firn_ball ball_to(const firn_fourier *f, int last_shell)
{
    int end = firn_shell_end(last_shell);
    return end < f->ball.squared_radius
               ? firn_ball_within(end, 2 * f->ball.highest + (f->ball.lowest == -f->ball.highest),
                                  f->dimensions)
               : f->ball;
}

/* The transform of a micrograph is too large for the single precision of firn_shell. */
static int shell_at(int x, int y, int z)
{
    return (int)(sqrt(x * x + y * y + z * z) + 0.5);
}

/* A ball is the same with y and z exchanged, which takes a map's rows in the order of memory. */
static const firn_complex *row_of(const firn_fourier *f, int y, int z)
{
    return f->dimensions == 3 ? firn_fourier_at(f, z, y) : firn_fourier_at(f, y, z);
}

static void add_products(const void *context, int y, int z, int count, double *bins)
{
    const transforms *t = context;
    const firn_complex *a = row_of(t->first, y, z), *b = row_of(t->second, y, z);
    for (int x = 0; x < count; x++)
        firn_fsc_add(a[x], b[x], bins + FIRN_FSC_BINS * shell_at(x, y, z));
}

void firn_fourier_correlate(const firn_fourier *a, const firn_fourier *b, int last_shell,
                            double *fsc)
{
    int shell_count = a->box_px / 2 + 1;
    double bins[FIRN_FSC_BINS * shell_count];
    firn_sum_rows(ball_to(a, last_shell < shell_count ? last_shell : shell_count - 1), add_products,
                  &(transforms){.first = a, .second = b}, FIRN_FSC_BINS * shell_count, bins);
    firn_fsc_from_bins(bins, FIRN_FSC_BINS, shell_count, fsc);
}

static void add_values(const void *context, int y, int z, int count, double *bins)
{
    const transforms *t = context;
    const firn_complex *row = row_of(t->first, y, z);
    for (int x = 0; x < count; x++) {
        double *bin = bins + 2 * shell_at(x, y, z);
        double power = firn_power_of(row[x]);
        bin[0] += t->kind == FIRN_MEAN_POWER ? power : sqrt(power);
        bin[1]++;
    }
}

void firn_fourier_shell_means(const firn_fourier *fourier, firn_shell_mean kind, int shell_count,
                              double *means)
{
    if (shell_count > 0)
        firn_average_rows(ball_to(fourier, shell_count - 1), add_values,
                          &(transforms){.first = fourier, .kind = kind}, shell_count, means);
}

void firn_fourier_power(const firn_fourier *fourier, double *power)
{
    firn_fourier_shell_means(fourier, FIRN_MEAN_POWER, fourier->box_px / 2 + 1, power);
    for (int j = 0; j <= fourier->box_px / 2; j++)
        power[j] /= 2 * pow(fourier->box_px, 4);
}
