#include "cpu/peaks.h"

void firn_peak_finder_carve(const firn_insertion *insertion, firn_coarse *coarse,
                            firn_frame_cache *frames, firn_work *work, firn_carver *carver,
                            firn_peak_finder *finder)
{
    int tile_count = insertion->setup->search->peaks.enabled ? insertion->tile_count : 0;
    *finder = (firn_peak_finder){insertion, coarse, frames, .work = work};
    FIRN_CARVE(carver, finder->operands, tile_count);
    FIRN_CARVE(carver, finder->kx, tile_count * FIRN_TILE);
    FIRN_CARVE(carver, finder->ky, tile_count * FIRN_TILE);
}

static firn_peak_image pack_image(firn_peak_finder *finder, const firn_group_member *member)
{
    const firn_search_setup *setup = finder->insertion->setup;
    const firn_plane *plane = setup->plane;
    const firn_batch_particle *particle = member->particle;
    const float *noise_weight = setup->search->imaging.groups[particle->group].noise_weight;
    float scale = particle->scale;
    firn_peak_image image = {setup->grid,           plane->box_px, finder->insertion->qx,
                             finder->insertion->qy, plane->kx,     plane->ky,
                             finder->operands};
    int count = (plane->alignment_count + FIRN_TILE_STEP - 1) / FIRN_TILE_STEP * FIRN_TILE_STEP;
    for (int first = 0; first < count; first += FIRN_TILE) {
        const firn_sum_tile *model = &member->tiles[first / FIRN_TILE].model;
        firn_sum_tile *restrict out = &finder->operands[first / FIRN_TILE];
        int length = (int)firn_least(FIRN_TILE, count - first);
#pragma omp simd
        for (int i = 0; i < length; i++) {
            float factor = scale * plane->match[first + i] * noise_weight[plane->shell[first + i]];
            out->data.re[i] = factor * model->data.re[i];
            out->data.im[i] = factor * model->data.im[i];
            out->weight[i] = factor * scale * model->weight[i];
        }
    }
    if (!setup->search->shifts_in_filament_frame)
        return image;
    for (int i = 0; i < count; i++) {
        firn_shift k = firn_filament_frame(particle->axis, plane->kx[i], plane->ky[i]);
        finder->kx[i] = k.x;
        finder->ky[i] = k.y;
    }
    image.kx = finder->kx;
    image.ky = finder->ky;
    return image;
}

static void start_peaks(firn_peak_finder *finder, int member)
{
    const firn_search *search = finder->insertion->setup->search;
    const firn_batch_particle *particle = finder->coarse->members[member].particle;
    firn_sample best[FIRN_SEED_COUNT];
    firn_seed seeds[FIRN_SEED_COUNT];
    int count = firn_has_grid(search, particle)
                    ? firn_coarse_best(finder->coarse, member, FIRN_SEED_COUNT, best)
                    : 0;
    for (int i = 0; i < count; i++) {
        firn_coarse_pose view = best[i].view;
        firn_slice_axes axes =
            firn_frame_cache_axes(finder->frames, view.direction, view.psi, FIRN_PARENT);
        seeds[i] =
            firn_seed_at(axes.x, axes.y, search->shifts[best[i].shift], view.direction, view.prior);
    }
    firn_peaks_start(&search->peaks, particle, seeds, count, finder->peaks);
}

/* Replaces the frame by a symmetry mate that lies within a coarse step of the other, if one does.
 */
static void turn_towards(const firn_search *search, const firn_peak_frame *other,
                         firn_peak_frame *frame)
{
    firn_matrix overlap = {0};
    for (int row = 0; row < 3; row++)
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++)
                overlap.m[i][j] += frame->axes[row][i] * other->axes[row][j];
    for (const firn_matrix *g = search->operators; g < search->operators + search->operator_count;
         g++) {
        double distance_rad2 = 3;
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++)
                distance_rad2 -= overlap.m[i][j] * g->m[i][j];
        if (distance_rad2 > search->peaks.coarse_turn_rad * search->peaks.coarse_turn_rad)
            continue;
        for (int row = 0; row < 3; row++) {
            float x = frame->axes[row][0], y = frame->axes[row][1], z = frame->axes[row][2];
            for (int j = 0; j < 3; j++)
                frame->axes[row][j] = (float)(x * g->m[0][j] + y * g->m[1][j] + z * g->m[2][j]);
        }
        return;
    }
}

/* Near a wall of the asymmetric unit, climbs from both sides end on mates of one peak. Side by
 * side, those are thinned like any others that have met. */
static void gather_mates(const firn_search *search, firn_peak *peaks)
{
    for (int i = 1; i < FIRN_PEAK_COUNT && search->operator_count > 1; i++)
        for (int j = 0; j < i && firn_peak_is_live(&peaks[i]); j++)
            if (firn_peak_is_live(&peaks[j]))
                turn_towards(search, &peaks[j].frame, &peaks[i].frame);
}

bool firn_find_peaks(firn_peak_finder *finder, int member)
{
    const firn_search_setup *setup = finder->insertion->setup;
    const firn_plane *plane = setup->plane;
    const firn_peak_rule *rule = &setup->search->peaks;
    firn_group_member *own = &finder->coarse->members[member];
    firn_peak_image image = pack_image(finder, own);
    start_peaks(finder, member);
    for (int level = 0; level < plane->level_count; level++) {
        for (int i = 0; i < FIRN_PEAK_COUNT; i++) {
            firn_peak *peak = &finder->peaks[i];
            for (bool again = firn_peak_is_live(peak); again;) {
                float sums[FIRN_PEAK_SUM_COUNT];
                setup->kernels->measure_peak(firn_setup_reference(setup, 0), &image,
                                             plane->level_ends[level], &peak->frame, sums);
                finder->work->pixels_fetched += plane->level_ends[level];
                again = firn_peak_advance(rule, &own->particle->start, i == 0,
                                          level == plane->level_count - 1, sums, peak);
            }
        }
        gather_mates(setup->search, finder->peaks);
        firn_peaks_thin(rule, plane, level, finder->peaks);
    }
    return firn_peaks_conclude(rule, firn_has_grid(setup->search, own->particle), finder->peaks,
                               &own->posterior);
}

void firn_insert_peaks(const firn_peak_finder *finder, int member, firn_inserter *inserter,
                       double *direction_weights)
{
    const firn_search_setup *setup = finder->insertion->setup;
    for (const firn_peak *peak = finder->peaks; peak < finder->peaks + FIRN_PEAK_COUNT; peak++) {
        if (peak->weight == 0)
            continue;
        firn_sigma_point points[FIRN_SIGMA_POINT_COUNT];
        int count = firn_peak_point_count(setup->plane, peak);
        for (int i = 0; i < count; i++)
            points[i] = firn_peak_point(&setup->search->peaks, setup->plane, peak, i);
        firn_inserter_run_points(inserter, member, points, count);
#pragma omp atomic
        direction_weights[peak->direction] += peak->weight;
    }
}
