/* Sharpening the mean of two half maps (Rosenthal and Henderson 2003, J. Mol. Biol. 333, 721). */
#include "base/log.h"
#include "tools/postprocess/steps.h"
#include "volume/image_math.h"
#include "volume/shells.h"

/* RELION's logarithm of an amplitude of zero. */
#define NO_AMPLITUDE (-99.0)

/* Every step is a function of the radius, so these give the Guinier curve after each. */
typedef struct {
    double *sums, *counts; /* of amplitudes, by squared radius */
    double *logarithms;    /* by shell: the latest curve */
    firn_table *table;
} guinier;

static double squared_frequency(firn_map_grid grid, int shell)
{
    return pow(shell / (grid.box_px * grid.pixel_angstrom), 2);
}

/* By squared radius below a limit, on the scale 1 / box^2. */
static void sum_amplitudes(const firn_fourier *fourier, int limit, const guinier *g)
{
    double scale = pow(fourier->box_px, -2);
    for (int y = fourier->ball.lowest; y <= fourier->ball.highest; y++) {
        for (int z = fourier->ball.lowest; z <= fourier->ball.highest; z++) {
            const firn_complex *row = firn_fourier_at(fourier, y, z);
            for (int x = 0, across = y * y + z * z; x * x + across < limit; x++) {
                g->sums[x * x + across] += scale * sqrt(firn_power_of(row[x]));
                g->counts[x * x + across]++;
            }
        }
    }
}

/* gains may be NULL. */
static void add_curve(const guinier *g, int box, const float *gains, const char *label)
{
    /* Fourier coefficients in these files carry 1 / box^3. */
    for (int j = 0, squared = 0; j <= box / 2; j++) {
        double sum = 0, count = 0;
        for (; firn_shell(squared) == j; squared++) {
            sum += g->sums[squared] * (gains ? gains[squared] : 1);
            count += g->counts[squared] * box;
        }
        g->logarithms[j] = sum > 0 ? log(sum / count) : NO_AMPLITUDE;
        firn_table_set_real(g->table, label, j, g->logarithms[j]);
    }
}

static bool is_in_range(const firn_post_job *job, const guinier *g, int shell)
{
    /* A limit is often met exactly. */
    double angstrom = firn_shell_angstrom(job->grid, shell), slack = 1e-9 * angstrom;
    return shell > 0 && g->logarithms[shell] != NO_AMPLITUDE &&
           angstrom <= job->settings->fit_coarsest_angstrom + slack &&
           angstrom >= job->settings->fit_finest_angstrom - slack;
}

/* The last shell that the fit may use, or 0 if its range holds too little signal. Beyond the
 * resolution the amplitudes are noise, unless the FSC has weighted them down. */
static int last_fitted_shell(const firn_post_job *job, const guinier *g, const double *fsc)
{
    const firn_postprocess_settings *s = job->settings;
    int resolved = firn_curve_last_shell(job->grid.box_px, fsc), nyquist = job->grid.box_px / 2;
    int count = 0;
    for (int j = 0; j <= resolved; j++)
        count += is_in_range(job, g, j);
    if (count < 2) {
        firn_log_warning("the map is not sharpened: at its resolution of %.2f A, it has fewer than "
                         "two shells with signal "
                         "between --autob_lowres %g and --autob_highres %g. Widen that range, or "
                         "give --adhoc_bfac",
                         firn_shell_angstrom(job->grid, resolved), s->fit_coarsest_angstrom,
                         s->fit_finest_angstrom);
        return 0;
    }
    if (!s->skips_weighting || s->fit_finest_angstrom > 0 || resolved == nyquist)
        return nyquist;
    firn_log_note(
        "without FSC weights, the B-factor is fitted only up to the resolution of %.2f A; "
        "--autob_highres sets another limit",
        firn_shell_angstrom(job->grid, resolved));
    return resolved;
}

static firn_sharpening fit_line(const firn_post_job *job, const guinier *g, const double *fsc)
{
    int last = last_fitted_shell(job, g, fsc);
    if (last == 0)
        return (firn_sharpening){0};
    double n = 0, sx = 0, sy = 0, xx = 0, xy = 0, yy = 0;
    for (int j = 0; j <= last; j++) {
        if (!is_in_range(job, g, j))
            continue;
        double x = squared_frequency(job->grid, j), y = g->logarithms[j];
        n++;
        sx += x;
        sy += y;
        xx += x * x;
        xy += x * y;
        yy += y * y;
    }
    xx -= sx * sx / n;
    xy -= sx * sy / n;
    yy -= sy * sy / n;
    double slope = xy / xx;
    /* What RELION's files call the correlation of the fit is its square. */
    return (firn_sharpening){4 * slope, slope, (sy - slope * sx) / n,
                             yy > 0 ? xy * xy / (xx * yy) : 0};
}

static void design_filter(firn_post_job *job, const guinier *g, const double *fsc,
                          firn_sharpening *out)
{
    const firn_postprocess_settings *s = job->settings;
    firn_filter *filter = &job->filter;
    int box = job->grid.box_px;
    for (int j = 0; j <= box / 2; j++)
        firn_table_set_real(g->table, "rlnResolutionSquared", j, squared_frequency(job->grid, j));
    add_curve(g, box, NULL, "rlnLogAmplitudesOriginal");
    if (s->mtf_path)
        add_curve(g, box, filter->gains, "rlnLogAmplitudesMTFCorrected");
    if (!s->skips_weighting) {
        firn_curve_weigh(fsc, filter);
        add_curve(g, box, filter->gains, "rlnLogAmplitudesWeighted");
    }
    *out =
        s->fits_b_factor ? fit_line(job, g, fsc) : (firn_sharpening){.b_angstrom2 = s->b_angstrom2};
    if (out->b_angstrom2 != 0) {
        firn_filter_bfactor(filter, out->b_angstrom2, job->grid.pixel_angstrom);
        add_curve(g, box, filter->gains, "rlnLogAmplitudesSharpened");
    }
    for (int j = 0; s->fits_b_factor && j <= box / 2; j++)
        firn_table_set_real(g->table, "rlnLogAmplitudesIntercept", j, out->intercept);
    if (s->lowpass_angstrom != 0) {
        int shell = s->lowpass_angstrom < 0
                        ? firn_curve_last_shell(box, fsc)
                        : firn_nearest_shell(box, job->grid.pixel_angstrom, s->lowpass_angstrom);
        firn_filter_lowpass(filter, shell, s->edge_shells);
        firn_log_line("  + filter frequency:              %g",
                      firn_shell_angstrom(job->grid, shell));
    }
}

firn_status firn_sharpen(firn_post_job *job, const double *fsc, firn_sharpening *out,
                         firn_error *err)
{
    int box = job->grid.box_px, limit = box / 2 * (box / 2 + 1) + 1;
    guinier g = {.table = firn_star_add_loop(job->star, "guinier", box / 2 + 1)};
    FIRN_TRY(FIRN_TAKE(&job->pool, g.sums, limit, err));
    FIRN_TRY(FIRN_TAKE(&job->pool, g.counts, limit, err));
    FIRN_TRY(FIRN_TAKE(&job->pool, g.logarithms, box / 2 + 1, err));
    FIRN_TRY(firn_post_mean(job, &job->map, err));
    firn_fourier *fourier = NULL;
    FIRN_TRY(firn_fourier_create(box, 3, &fourier, err));
    firn_fourier_forward(fourier, job->map);
    sum_amplitudes(fourier, limit, &g);
    design_filter(job, &g, fsc, out);
    firn_fourier_multiply(fourier, job->filter.gains);
    firn_fourier_inverse(fourier, job->map);
    firn_fourier_free(fourier);
    return firn_post_check_filter(job, out->b_angstrom2, err);
}
