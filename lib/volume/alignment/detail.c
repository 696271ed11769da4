#include "volume/alignment/detail.h"

#include <string.h>

#include "base/alloc.h"
#include "volume/alignment/motion.h"
#include "volume/alignment/radial.h"
#include "volume/alignment/splines.h"
#include "volume/alignment/trials.h"
#include "volume/cube.h"
#include "volume/envelope.h"
#include "volume/filter.h"
#include "volume/mask.h"
#include "volume/shells.h"

enum { LARGEST_BOX = 128, SMALLEST_BOX = 32, SHELL_COUNT = LARGEST_BOX / 2 + 1 };

/* Of the box. Beyond it, the error of splines would count as a lack of symmetry. */
#define FINEST_SHELL_SHARE 0.38

/* The detail ends before this many shells in a row whose FSC is lower. */
#define LEAST_FSC 0.3
enum { LONGEST_DIP = 3 };

/* Whitening raises no shell whose power is below this share of the strongest one's. A single map
 * has no FSC to tell its detail from its noise. */
#define FAINTEST_POWER 1e-5
#define FAINTEST_POWER_ALONE 1e-3

#define EDGE_PX 3.0

typedef struct {
    firn_detail *detail;
    bool alone;
    firn_vector centre_px;
    firn_fourier *transforms[2];
    firn_filter filter;
    double fsc[SHELL_COUNT], powers[SHELL_COUNT];
} preparation;

static firn_status shrink(const float *const halves[2], firn_map_grid grid, int box, preparation *p,
                          firn_error *err)
{
    firn_detail *d = p->detail;
    firn_detail_release(d);
    d->grid = (firn_map_grid){box, grid.box_px * grid.pixel_angstrom / box};
    for (int h = 0; h < 2; h++)
        FIRN_TRY(firn_map_shrink(halves[p->alone ? 0 : h], grid, d->grid, &d->halves[h], err));
    FIRN_TRY(FIRN_ALLOCATE(d->mean, firn_cube(box), err));
    FIRN_TRY(FIRN_ALLOCATE(d->noise, firn_cube(box), err));
    FIRN_TRY(FIRN_ALLOCATE(d->whitened, firn_cube(box), err));
    float level =
        (firn_map_solvent_level(d->halves[0], box) + firn_map_solvent_level(d->halves[1], box)) / 2;
    for (int64_t i = 0; i < firn_cube(box); i++) {
        d->mean[i] = (d->halves[0][i] + d->halves[1][i]) / 2 - level;
        d->noise[i] = (d->halves[0][i] - d->halves[1][i]) / 2;
    }
    return FIRN_OK;
}

/* `blurred` is work space. */
static firn_status locate(preparation *p, float *blurred, firn_error *err)
{
    firn_detail *d = p->detail;
    int box = d->grid.box_px;
    memcpy(blurred, d->mean, (size_t)firn_cube(box) * sizeof *blurred);
    FIRN_TRY(firn_map_lowpass(box, 3, fmin(10, 0.35 * box), blurred, err));
    p->centre_px = firn_map_centre_of_mass(blurred, box, &d->radius_px);
    d->reach_px = fmin(firn_map_reach_px(box, p->centre_px), 2 * d->radius_px + EDGE_PX);
    return firn_map_find_roundest(blurred, box, d->reach_px, d->whitened, &p->centre_px, err);
}

/* Leaves the halves' features in the transforms, with their FSC and power. */
static firn_status transform_features(preparation *p, firn_error *err)
{
    firn_detail *d = p->detail;
    int box = d->grid.box_px;
    float *spare = NULL;
    FIRN_TRY(FIRN_ALLOCATE(spare, firn_cube(box), err));
    firn_status status = locate(p, spare, err);
    free(spare);
    FIRN_TRY(status);
    float *mask = d->whitened;
    firn_mask_draw_shell(box, p->centre_px, 0, d->reach_px - EDGE_PX, EDGE_PX, mask);
    for (int h = 0; h < 2; h++) {
        FIRN_TRY(
            firn_map_features(d->halves[h], box, p->centre_px, d->reach_px, d->halves[h], err));
        firn_mask_multiply(mask, firn_cube(box), d->halves[h], d->halves[h]);
        FIRN_TRY(firn_fourier_fit(box, 3, &p->transforms[h], err));
        firn_fourier_forward(p->transforms[h], d->halves[h]);
    }
    firn_fourier_correlate(p->transforms[0], p->transforms[1], box / 2, p->fsc);
    firn_fourier_shell_means(p->transforms[0], FIRN_MEAN_POWER, box / 2 + 1, p->powers);
    return FIRN_OK;
}

static int find_last_shell(const preparation *p, double finest_angstrom)
{
    const firn_detail *d = p->detail;
    int box = d->grid.box_px, last = 0, run = 0;
    double limit = FINEST_SHELL_SHARE * box;
    if (finest_angstrom > 0)
        limit = fmin(limit, box * d->grid.pixel_angstrom / finest_angstrom);
    else if (p->alone)
        limit = fmin(limit, 2 * firn_trials_first_shell(box, d->radius_px));
    /* The features of a highly symmetric particle start only some shells out, and the first shells
     * have so few coefficients that one of them may correlate by chance. */
    for (int shell = 2; shell <= limit && (last == 0 || shell - last <= LONGEST_DIP); shell++) {
        run = p->fsc[shell] >= LEAST_FSC ? run + 1 : 0;
        last = run >= (last > 0 ? 1 : LONGEST_DIP) ? shell : last;
    }
    return last;
}

static firn_status whiten(preparation *p, firn_error *err)
{
    firn_detail *d = p->detail;
    int box = d->grid.box_px;
    double strongest = 0;
    for (int shell = 1; shell <= d->last_shell; shell++)
        strongest = fmax(strongest, p->powers[shell]);
    double faintest = strongest * (p->alone ? FAINTEST_POWER_ALONE : FAINTEST_POWER);
    FIRN_TRY(firn_filter_start(box, 3, &p->filter, err));
    firn_filter_lowpass(&p->filter, d->last_shell, 2);
    /* The gain runs smoothly between the shells, since steps would spread the features. */
    for (int squared = 0; squared <= firn_filter_end(&p->filter); squared++) {
        double radius = fmin(fmax(sqrt(squared), 1), d->last_shell), gain = 0;
        for (int shell = (int)radius; shell <= (int)radius + 1; shell++)
            gain += (1 - fabs(radius - shell)) * sqrt(fmax(p->fsc[shell], 0) * strongest /
                                                      (shell * fmax(p->powers[shell], faintest)));
        p->filter.gains[squared] *= (float)gain;
    }
    for (int h = 0; h < 2; h++) {
        firn_fourier_multiply(p->transforms[h], p->filter.gains);
        firn_fourier_inverse(p->transforms[h], d->halves[h]);
    }
    for (int64_t i = 0; i < firn_cube(box); i++)
        d->whitened[i] = (d->halves[0][i] + d->halves[1][i]) / 2;
    for (int h = 0; h < 2; h++)
        firn_splines_fit(box, d->halves[h]);
    return FIRN_OK;
}

static firn_status prepare(const float *const halves[2], firn_map_grid grid, double finest_angstrom,
                           preparation *p, firn_error *err)
{
    int box = (int)firn_least(grid.box_px, LARGEST_BOX);
    FIRN_TRY(shrink(halves, grid, box, p, err));
    FIRN_TRY(transform_features(p, err));
    int last = find_last_shell(p, finest_angstrom);
    int needed = (int)fmax(8 * ceil((last + 1) / FINEST_SHELL_SHARE / 8), SMALLEST_BOX);
    if (last > 0 && needed < 0.8 * box) {
        FIRN_TRY(shrink(halves, grid, needed, p, err));
        FIRN_TRY(transform_features(p, err));
    }
    p->detail->last_shell = last;
    return last > 0 ? whiten(p, err) : FIRN_OK;
}

firn_status firn_detail_prepare(const float *const halves[2], firn_map_grid grid,
                                double finest_angstrom, firn_detail *out, firn_error *err)
{
    *out = (firn_detail){0};
    preparation p = {.detail = out, .alone = !halves[1]};
    firn_status status = prepare(halves, grid, finest_angstrom, &p, err);
    firn_fourier_free(p.transforms[0]);
    firn_fourier_free(p.transforms[1]);
    firn_filter_release(&p.filter);
    return status;
}

void firn_detail_release(firn_detail *detail)
{
    free(detail->mean);
    free(detail->noise);
    free(detail->whitened);
    free(detail->halves[0]);
    free(detail->halves[1]);
    *detail = (firn_detail){0};
}
