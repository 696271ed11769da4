/* Fits the screen to the references, and expands the slices of all directions. */
#include <omp.h>
#include <string.h>

#include "cpu/screen.h"

#define LEAST_PAIRS 2e5 /* see firn_screen_pays */

static firn_status list_blocks(firn_screening *screening, firn_error *err)
{
    const firn_panels *panels = screening->panels;
    const firn_search *search = panels->setup->search;
    int lanes = panels->lanes;
    FIRN_TRY(FIRN_TAKE(panels->setup->pool, screening->blocks,
                       (int64_t)search->imaging.class_count * search->direction_count / lanes + 1,
                       err));
    for (int v = 0; v < panels->panel_count * lanes; v++) {
        firn_coarse_pose view = panels->views[v];
        if (view.psi != 0 || view.prior == -INFINITY)
            continue;
        firn_screen_block *block = &screening->blocks[screening->pair_count / lanes];
        int own = screening->pair_count++ % lanes;
        for (int lane = own; lane < lanes; lane++) {
            block->class_index[lane] = view.class_index;
            block->first_view[lane] = v;
            block->prior[lane] = lane == own ? view.prior : -INFINITY;
        }
    }
    return FIRN_OK;
}

/* What one thread needs to take slices apart. */
typedef struct {
    const firn_screening *screening;
    const float *part_waves; /* [angle][real, imaginary][wave] */
    float *ring, *other;     /* [angle][real, imaginary][lane] */
    float *waves;            /* [ring][wave][lane] */
    firn_frame_cache frames;
} expander;

static void fetch_ring(expander *e, const firn_screen_block *block, const firn_slice_axes *axes,
                       int ring)
{
    const firn_search_setup *setup = e->screening->panels->setup;
    const firn_screen *screen = &e->screening->screen;
    int64_t lanes = setup->kernels->lanes, angles = screen->polar.angle_count;
    firn_tile_place place = {setup->grid, screen->qx + ring * angles, screen->qy + ring * angles,
                             (int)angles};
    for (int lane = 0; lane < lanes; lane++) {
        int class_index = block->class_index[lane];
        if (lane == 0 || class_index != block->class_index[lane - 1])
            setup->kernels->fetch_panel(firn_setup_reference(setup, class_index), &place, axes,
                                        lane == 0 ? e->ring : e->other);
        for (int part = 0; class_index != block->class_index[0] && part < 2 * angles; part++)
            e->ring[part * lanes + lane] = e->other[part * lanes + lane];
    }
}

/* Fills the waves for one slice a lane, and gives their powers[power wave][ring][lane]. */
static void find_waves(expander *e, const firn_screen_block *block, float *powers)
{
    const firn_panels *panels = e->screening->panels;
    const firn_search_setup *setup = panels->setup;
    const firn_screen *screen = &e->screening->screen;
    int64_t lanes = panels->lanes, angles = screen->polar.angle_count;
    int64_t rings = screen->polar.ring_count;
    firn_slice_axes axes[FIRN_MOST_LANES];
    for (int lane = 0; lane < lanes; lane++)
        axes[lane] = firn_frame_cache_axes(
            &e->frames, panels->views[block->first_view[lane]].direction, 0, FIRN_PARENT);
    memset(powers, 0, (size_t)(FIRN_POWER_WAVES * rings * lanes) * sizeof *powers);
    for (int ring = 0; ring < rings; ring++) {
        fetch_ring(e, block, axes, ring);
        setup->kernels->mix(e->part_waves, screen->wave_count, e->ring, 2 * (int)angles,
                            e->waves + ring * lanes * screen->wave_count);
        for (int part = 0; part < 2 * angles; part++) {
            const float *values = e->ring + part * lanes;
            for (int i = 0; i < FIRN_POWER_WAVES; i++) {
                float wave = screen->waves[part / 2 * screen->wave_count + firn_power_wave(i)];
                float *sums = powers + (i * rings + ring) * lanes;
#pragma omp simd
                for (int lane = 0; lane < lanes; lane++)
                    sums[lane] += wave * values[lane] * values[lane];
            }
        }
    }
}

static float *powers_of(const firn_screening *screening, int64_t block)
{
    return screening->ring_powers +
           block * FIRN_POWER_WAVES * screening->screen.polar.ring_count * screening->panels->lanes;
}

/* Adds the products of one harmonic's waves, on and below the diagonal. */
static void add_products(const expander *e, int harmonic, float factor, float *matrix)
{
    const firn_screen *screen = &e->screening->screen;
    int64_t length = 2 * (int64_t)e->screening->panels->lanes, rings = screen->polar.ring_count;
    const float *waves = e->waves + harmonic * length;
    for (int i = 0; i < rings; i++) {
        for (int j = 0; j <= i; j++) {
            const float *a = waves + i * length * screen->polar.angle_count;
            const float *b = waves + j * length * screen->polar.angle_count;
            float sum = 0;
#pragma omp simd reduction(+ : sum)
            for (int k = 0; k < length; k++)
                sum += a[k] * b[k];
            matrix[j * rings + i] = matrix[i * rings + j] += factor * sum;
        }
    }
}

/* Of slices that are spread evenly over the list. The result does not depend on the threads. */
static void find_covariance(expander *e, float *covariance)
{
    const firn_screening *screening = e->screening;
    int64_t lanes = screening->panels->lanes, rings = screening->screen.polar.ring_count;
    int64_t count = firn_least(screening->block_count * lanes, FIRN_SCREEN_SAMPLES);
    for (int64_t first = 0; first < count; first += lanes) {
        firn_screen_block sample = {0};
        for (int lane = 0; lane < lanes; lane++) {
            int64_t pair = (first + lane) * screening->pair_count / count;
            const firn_screen_block *block = &screening->blocks[pair / lanes];
            sample.class_index[lane] = block->class_index[pair % lanes];
            sample.first_view[lane] = block->first_view[pair % lanes];
        }
        find_waves(e, &sample, powers_of(screening, 0));
#pragma omp parallel for num_threads(screening->panels->setup->thread_count)
        for (int m = 0; m < screening->screen.polar.angle_count; m++)
            add_products(e, m, 1 / (float)count, covariance + m * rings * rings);
    }
}

/* On the grid of psi a harmonic equals one of at most half as many turns, or the mirror image of
 * one, which is then negative. */
static int folded_harmonic(const firn_screening *screening, int feature)
{
    int psi_count = screening->panels->setup->search->grid.psi_count;
    return firn_frequency(screening->screen.feature_wave[feature] / 2 % psi_count, psi_count);
}

static float sign_of(const firn_screening *screening, int feature)
{
    return feature % 2 == 1 && folded_harmonic(screening, feature) < 0 ? -1 : 1;
}

static firn_status make_layout(firn_screening *screening, firn_error *err)
{
    const firn_search_setup *setup = screening->panels->setup;
    int feature_count = screening->screen.feature_count, psi_count = setup->search->grid.psi_count;
    int highest = 0;
    for (int f = 0; f < feature_count; f++)
        highest = (int)firn_most(highest, abs(folded_harmonic(screening, f)));
    int harmonic_count = highest / 2 * 2 + 2, turn_count = psi_count / 4 + 1;
    int32_t *pair_count;
    firn_complex *phases;
    FIRN_TRY(FIRN_TAKE(setup->pool, pair_count, harmonic_count, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, phases, (int64_t)turn_count * harmonic_count, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, screening->place, feature_count, err));
    for (int m = 0, next = 0; m < harmonic_count; m++) {
        for (int f = 0; f < feature_count; f++) {
            if (abs(folded_harmonic(screening, f)) == m) {
                screening->place[f] = next++;
                pair_count[m] += f % 2;
            }
        }
        for (int turn = 0; turn < turn_count; turn++)
            phases[turn * harmonic_count + m] = firn_phasor(2 * FIRN_PI * m * turn / psi_count);
    }
    screening->layout = (firn_screen_layout){setup->search->shift_count,
                                             harmonic_count,
                                             turn_count,
                                             pair_count,
                                             (const float *)phases,
                                             setup->search->shift_prior_by_class};
    return FIRN_OK;
}

static int part_of(const firn_screen *screen, int feature)
{
    return firn_wave_is_imaginary(screen->feature_wave[feature]);
}

static firn_status make_panels(firn_screening *screening, firn_error *err)
{
    const firn_panels *panels = screening->panels;
    const firn_screen *screen = &screening->screen;
    firn_pool *pool = panels->setup->pool;
    int64_t lanes = panels->lanes, pixels = panels->layout.pixel_count;
    int power_count = firn_screen_power_count(screen);
    float *features, *powers;
    FIRN_TRY(FIRN_TAKE(pool, features, screen->feature_count, err));
    FIRN_TRY(FIRN_TAKE(pool, powers, power_count, err));
    screening->feature_panel_count = (int)((screen->column_count + lanes - 1) / lanes);
    screening->power_panel_count = (int)((power_count + lanes - 1) / lanes);
    int64_t parts = 2 * lanes * screening->feature_panel_count;
    FIRN_TRY(FIRN_TAKE(pool, screening->part_place, parts, err));
    FIRN_TRY(FIRN_TAKE(pool, screening->feature_panels, parts * pixels, err));
    FIRN_TRY(FIRN_TAKE(pool, screening->power_panels, screening->power_panel_count * lanes * pixels,
                       err));
    memset(screening->part_place, -1, (size_t)parts * sizeof *screening->part_place);
    for (int f = 0; f < screen->feature_count; f++)
        screening->part_place[2 * screen->feature_column[f] + part_of(screen, f)] =
            screening->place[f];
    for (int i = 0; i < pixels; i++) {
        firn_screen_evaluate(screen, panels->qx[i], panels->qy[i], features, powers);
        for (int f = 0; f < screen->feature_count; f++) {
            int64_t column = screen->feature_column[f], row = column / lanes * pixels + i;
            screening->feature_panels[(2 * row + part_of(screen, f)) * lanes + column % lanes] =
                sign_of(screening, f) * features[f];
        }
        for (int p = 0; p < power_count; p++)
            screening->power_panels[(p / lanes * pixels + i) * lanes + p % lanes] = powers[p];
    }
    return FIRN_OK;
}

static void expand_block(expander *e, int64_t index)
{
    const firn_screening *screening = e->screening;
    const firn_screen *screen = &screening->screen;
    firn_screen_block *block = &screening->blocks[index];
    int64_t lanes = screening->panels->lanes, rings = screen->polar.ring_count;
    float *powers = powers_of(screening, index), omitted[FIRN_MOST_LANES];
    find_waves(e, block, powers);
    screening->panels->setup->kernels->mix(screen->ring_weight, 1, powers, (int)rings, omitted);
    for (int f = 0; f < screen->feature_count; f++) {
        float *sums =
            screening->coefficients + (index * screen->feature_count + screening->place[f]) * lanes;
        float sign = sign_of(screening, f);
        for (int ring = 0; ring < rings; ring++) {
            const float *wave =
                e->waves + (ring * (int64_t)screen->wave_count + screen->feature_wave[f]) * lanes;
            float weight = sign * screen->analysis[f * rings + ring];
#pragma omp simd
            for (int lane = 0; lane < lanes; lane++)
                sums[lane] += weight * wave[lane];
        }
        for (int lane = 0; lane < lanes; lane++)
            omitted[lane] -= screen->strength[f] * sums[lane] * sums[lane];
    }
    for (int lane = 0; lane < lanes; lane++)
        block->omitted_rms[lane] = sqrtf(fmaxf(omitted[lane], 0));
}

static firn_status make_expanders(const firn_screening *screening, const firn_turns *turns,
                                  expander **out, firn_error *err)
{
    const firn_search_setup *setup = screening->panels->setup;
    const firn_screen *screen = &screening->screen;
    int64_t lanes = screening->panels->lanes, waves = screen->wave_count;
    float *part_waves;
    FIRN_TRY(FIRN_TAKE(setup->pool, part_waves, waves * waves, err));
    for (int a = 0; a < screen->polar.angle_count; a++)
        for (int wave = 0; wave < waves; wave++)
            part_waves[(2 * a + firn_wave_is_imaginary(wave)) * waves + wave] =
                screen->waves[a * waves + wave];
    FIRN_TRY(FIRN_TAKE(setup->pool, *out, setup->thread_count, err));
    for (expander *e = *out; e < *out + setup->thread_count; e++) {
        e->screening = screening;
        e->part_waves = part_waves;
        firn_frame_cache_reset(turns, &e->frames);
        FIRN_TRY(FIRN_TAKE(setup->pool, e->ring, waves * lanes, err));
        FIRN_TRY(FIRN_TAKE(setup->pool, e->other, waves * lanes, err));
        FIRN_TRY(FIRN_TAKE(setup->pool, e->waves, screen->polar.ring_count * waves * lanes, err));
    }
    return FIRN_OK;
}

firn_status firn_screening_plan(const firn_panels *panels, const firn_turns *turns,
                                firn_screening *screening, firn_work *work, firn_error *err)
{
    const firn_search_setup *setup = panels->setup;
    firn_screen *screen = &screening->screen;
    *screening = (firn_screening){.panels = panels};
    FIRN_TRY(list_blocks(screening, err));
    if (!firn_screen_pays(setup->search, screening->pair_count, LEAST_PAIRS))
        return FIRN_OK;
    screening->block_count = (screening->pair_count + panels->lanes - 1) / panels->lanes;
    FIRN_TRY(firn_screen_plan(setup->search, setup->pool, screen, err));
    int64_t rings = screen->polar.ring_count, slices = screening->block_count * panels->lanes;
    expander *expanders;
    float *covariance;
    FIRN_TRY(make_expanders(screening, turns, &expanders, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, covariance, screen->polar.angle_count * rings * rings, err));
    FIRN_TRY(
        FIRN_TAKE(setup->pool, screening->ring_powers, slices * FIRN_POWER_WAVES * rings, err));
    find_covariance(expanders, covariance);
    FIRN_TRY(firn_screen_fit(setup->plane, covariance, setup->pool, screen, err));
    if (screen->feature_count == 0) {
        screening->block_count = 0;
        return FIRN_OK;
    }
    FIRN_TRY(make_layout(screening, err));
    FIRN_TRY(make_panels(screening, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, screening->coefficients, slices * screen->feature_count, err));
#pragma omp parallel for schedule(dynamic) num_threads(setup->thread_count)
    for (int block = 0; block < screening->block_count; block++)
        expand_block(&expanders[omp_get_thread_num()], block);
    work->pixels_fetched += (double)(slices * rings * screen->polar.angle_count);
    return FIRN_OK;
}
