#include "cpu/screen.h"

#include <string.h>

static int64_t image_floats(const firn_screening *screening)
{
    return (int64_t)screening->screen.feature_count * screening->layout.shift_count;
}

/* The sums of a member's weights: by ring for the mean power; [2 ring][cosine, sine] for its second
 * harmonic in psi; and the root of the sum for the power left out. */
static int64_t weight_floats(const firn_screening *screening)
{
    return 5 * (int64_t)screening->screen.polar.ring_count + 1;
}

void firn_screener_carve(const firn_screening *screening, int group_size, firn_carver *carver,
                         firn_screener *screener)
{
    screener->screening = screening;
    if (screening->block_count == 0)
        return;
    const firn_screen_layout *layout = &screening->layout;
    int64_t lanes = screening->panels->lanes, zero_count = 2 * lanes + layout->shift_count;
    FIRN_CARVE(carver, screener->images, group_size * image_floats(screening));
    FIRN_CARVE(carver, screener->weights, group_size * weight_floats(screening));
    FIRN_CARVE(carver, screener->uppers, group_size * lanes * screening->block_count);
    FIRN_CARVE(carver, screener->leaders, group_size);
    FIRN_CARVE(carver, screener->wanted, (int64_t)group_size * screening->panels->panel_count);
    FIRN_CARVE(carver, screener->sums,
               lanes * firn_most(2 * (int64_t)layout->shift_count,
                                 (int64_t)FIRN_PANEL_PARTICLES * screening->power_panel_count));
    FIRN_CARVE(carver, screener->scratch, lanes * 2 * FIRN_PANEL_ROWS * layout->harmonic_count);
    FIRN_CARVE(carver, screener->lane_priors, lanes * layout->shift_count);
    FIRN_CARVE(carver, screener->zeros, zero_count);
    if (screener->zeros)
        memset(screener->zeros, 0, (size_t)zero_count * sizeof(float));
}

/* Without power and priors, the scores of a slice and its mate are the sum and the difference of
 * the products with its two parts. */
static void expand_image(firn_screener *screener, firn_global *global, int member)
{
    const firn_screening *screening = screener->screening;
    const firn_panels *panels = screening->panels;
    int64_t lanes = panels->lanes, shifts = screening->layout.shift_count;
    float *image = screener->images + member * image_floats(screening);
    firn_panel_operands operands = {NULL, screener->zeros, screener->zeros, screener->zeros};
    for (int panel = 0; panel < screening->feature_panel_count; panel++) {
        firn_global_multiply(global, member,
                             screening->feature_panels +
                                 2 * lanes * panel * panels->layout.pixel_count,
                             operands, screener->sums);
        for (int part = 0; part < 2 * lanes; part++) {
            int place = screening->part_place[2 * lanes * panel + part];
            const float *sums = screener->sums + part / 2;
            float sign = part % 2 ? -1 : 1;
            for (int s = 0; s < shifts && place >= 0; s++, sums += 2 * lanes)
                image[place * shifts + s] = (sums[0] + sign * sums[lanes]) / 2;
        }
    }
}

/* For the members from first on whose weights lie together. */
static void sum_weights(firn_screener *screener, const firn_global *global, int first, int count)
{
    const firn_screening *screening = screener->screening;
    int64_t lanes = screening->panels->lanes, pixels = screening->panels->layout.pixel_count;
    int64_t rings = screening->screen.polar.ring_count;
    for (int panel = 0; panel < screening->power_panel_count; panel++)
        screening->panels->setup->kernels->mix(
            global->weights + first * pixels, FIRN_PANEL_PARTICLES,
            screening->power_panels + panel * pixels * lanes, (int)pixels,
            screener->sums + panel * lanes * FIRN_PANEL_PARTICLES);
    for (int m = 0; m < count; m++) {
        float *weights = screener->weights + (first + m) * weight_floats(screening);
        float *with_cosine = weights + rings, *with_sine = weights + 3 * rings;
        for (int64_t i = 0; i <= FIRN_POWER_WAVES * rings; i++) {
            float sum = screener->sums[(i / lanes * FIRN_PANEL_PARTICLES + m) * lanes + i % lanes];
            int64_t wave = i / rings, ring = i % rings;
            if (wave == 0) {
                weights[ring] = sum;
            } else if (wave == 1) {
                with_cosine[2 * ring] = with_sine[2 * ring + 1] = sum;
            } else if (wave == 2) {
                with_sine[2 * ring] = sum;
                with_cosine[2 * ring + 1] = -sum;
            } else {
                weights[5 * rings] = sqrtf(sum);
            }
        }
    }
}

static float *uppers_of(const firn_screener *screener, int64_t member, int block)
{
    const firn_screening *screening = screener->screening;
    return screener->uppers + (member * screening->block_count + block) * screening->panels->lanes;
}

/* From the blocks so far. It only rises. */
static float threshold_of(const firn_screener *screener, int member)
{
    return firn_screen_threshold(screener->screening->screen.rule,
                                 screener->leaders[member]->lower_bound);
}

static void offer_leader(firn_screen_leader leader, int count, firn_screen_leader *leaders)
{
    for (int rank = count - 1; rank >= 0 && leader.lower_bound > leaders[rank].lower_bound; rank--)
        leaders[rank] = rank > 0 && leader.lower_bound > leaders[rank - 1].lower_bound
                            ? leaders[rank - 1]
                            : leader;
}

/* As firn_kernels.screen takes them. */
static const float *shift_priors(firn_screener *screener, const firn_screen_block *block,
                                 const firn_group_member *member)
{
    const firn_search_setup *setup = screener->screening->panels->setup;
    if (!screener->screening->layout.prior_by_lane)
        return member->shift_prior;
    for (int lane = 0, lanes = setup->kernels->lanes; lane < lanes; lane++) {
        const float *prior = firn_setup_shift_prior(setup, member, block->class_index[lane]);
        for (int s = 0; s < setup->search->shift_count; s++)
            screener->lane_priors[s * lanes + lane] = prior[s];
    }
    return screener->lane_priors;
}

/* Returns false if the member is confined to a class that the block lacks. */
static bool screen_block(firn_screener *screener, int index, const firn_group_member *members,
                         int member)
{
    const firn_screening *screening = screener->screening;
    const firn_kernels *kernels = screening->panels->setup->kernels;
    const firn_screen_block *block = &screening->blocks[index];
    int lanes = kernels->lanes, rings = screening->screen.polar.ring_count;
    int only = members[member].particle->only_class;
    float *upper = uppers_of(screener, member, index);
    if (only >= 0 && (only < block->class_index[0] || only > block->class_index[lanes - 1])) {
        for (int lane = 0; lane < lanes; lane++)
            upper[lane] = -INFINITY;
        return false;
    }
    const float *weights = screener->weights + member * weight_floats(screening);
    const float *powers =
        screening->ring_powers + (int64_t)index * FIRN_POWER_WAVES * rings * lanes;
    _Alignas(64) float power[FIRN_MOST_LANES], ripple[2 * FIRN_MOST_LANES];
    kernels->mix(weights, 1, powers, rings, power);
    kernels->mix(weights + rings, 2, powers + rings * lanes, 2 * rings, ripple);

    _Alignas(64) float lower[FIRN_MOST_LANES], floors[FIRN_MOST_LANES], peaks[FIRN_MOST_LANES];
    float threshold = threshold_of(screener, member), scale = weights[5 * rings];
    int leader_count = screening->screen.rule.leader_count;
    float last_leader = screener->leaders[member][leader_count - 1].lower_bound;
#pragma omp simd
    for (int lane = 0; lane < lanes; lane++) {
        firn_screen_bounds bounds = firn_screen_bounds_of((firn_screen_terms){
            power[lane], ripple[lane], ripple[lanes + lane], scale * block->omitted_rms[lane]});
        float prior = only < 0 || only == block->class_index[lane] ? block->prior[lane] : -INFINITY;
        upper[lane] = bounds.upper + prior;
        lower[lane] = bounds.lower + prior;
        float deep = threshold - upper[lane], leading = last_leader - lower[lane];
        floors[lane] = prior == -INFINITY ? INFINITY : deep < leading ? deep : leading;
    }
    kernels->screen(
        &screening->layout,
        screening->coefficients + (int64_t)index * screening->screen.feature_count * lanes,
        screener->images + member * image_floats(screening),
        shift_priors(screener, block, &members[member]), floors, screener->scratch, peaks);
    for (int lane = 0; lane < lanes; lane++) {
        upper[lane] += peaks[lane];
        offer_leader((firn_screen_leader){lower[lane] + peaks[lane], block->first_view[lane]},
                     leader_count, screener->leaders[member]);
    }
    return true;
}

static void want_direction(const firn_panels *panels, int first_view, bool *wanted)
{
    int last_view = first_view + firn_setup_distinct_psi(panels->setup) - 1;
    for (int panel = first_view / panels->lanes; panel <= last_view / panels->lanes; panel++)
        wanted[panel] = true;
}

static void name_panels(firn_screener *screener, int member)
{
    const firn_screening *screening = screener->screening;
    const firn_panels *panels = screening->panels;
    bool *wanted = screener->wanted + (int64_t)member * panels->panel_count;
    float threshold = threshold_of(screener, member);
    memset(wanted, 0, (size_t)panels->panel_count);
    for (int b = 0; b < screening->block_count; b++) {
        const float *upper = uppers_of(screener, member, b);
        for (int lane = 0; lane < panels->lanes; lane++)
            if (!(upper[lane] < threshold))
                want_direction(panels, screening->blocks[b].first_view[lane], wanted);
    }
    for (int rank = 0; rank < screening->screen.rule.leader_count; rank++)
        want_direction(panels, screener->leaders[member][rank].first_view, wanted);
}

void firn_screener_run(firn_screener *screener, firn_global *global,
                       const firn_group_member *members, int member_count)
{
    const firn_screening *screening = screener->screening;
    const firn_search_setup *setup = screening->panels->setup;
    if (screening->block_count == 0)
        return;
    for (int m = 0; m < member_count; m++) {
        if (m % FIRN_PANEL_PARTICLES == 0)
            sum_weights(screener, global, m,
                        (int)firn_least(FIRN_PANEL_PARTICLES, member_count - m));
        expand_image(screener, global, m);
        for (int rank = 0; rank < FIRN_SCREEN_MOST_LEADERS; rank++)
            screener->leaders[m][rank] = (firn_screen_leader){-INFINITY, 0};
    }
    double products = 2.0 * setup->kernels->lanes * (double)image_floats(screening);
    for (int block = 0; block < screening->block_count; block++)
        for (int m = 0; m < member_count; m++)
            global->work->products += screen_block(screener, block, members, m) ? products : 0;
    for (int m = 0; m < member_count; m++)
        name_panels(screener, m);
}
