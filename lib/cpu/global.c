#include "cpu/global.h"

#include <string.h>

static int64_t panel_floats(const firn_panels *panels)
{
    return 2 * (int64_t)panels->layout.pixel_count * panels->lanes;
}

static int64_t image_floats(const firn_panels *panels)
{
    return 2 * (int64_t)panels->layout.pixel_count * panels->layout.line_count;
}

static firn_status list_views(firn_panels *panels, firn_error *err)
{
    const firn_search_setup *setup = panels->setup;
    const firn_search *search = setup->search;
    int psi_count = firn_setup_distinct_psi(setup), class_count = search->imaging.class_count;
    int64_t count = 0, most = (int64_t)search->direction_count * psi_count + panels->lanes;
    FIRN_TRY(FIRN_TAKE(setup->pool, panels->views, most * class_count, err));
    for (int c = 0; c < class_count; c++) {
        for (int d = 0; d < search->direction_count && search->class_active[c]; d++) {
            float prior = search->direction_prior[(int64_t)c * search->direction_count + d];
            for (int psi = 0; psi < psi_count && prior > -INFINITY; psi++)
                panels->views[count++] =
                    (firn_coarse_pose){c, d, psi, firn_setup_prior(setup, prior)};
        }
        while (count % panels->lanes != 0)
            panels->views[count++] = (firn_coarse_pose){c, 0, 0, -INFINITY};
    }
    panels->panel_count = (int)(count / panels->lanes);
    return FIRN_OK;
}

/* column_kx gets the frequency of each column. */
static firn_status list_pixels(const firn_levels *lines, firn_panels *panels, int32_t *column_kx,
                               firn_error *err)
{
    const firn_search_setup *setup = panels->setup;
    const firn_plane *plane = setup->plane;
    firn_panel_layout *layout = &panels->layout;
    firn_pixel_finder finder;
    int32_t *column_length;
    int most = plane->coarse_count;
    FIRN_TRY(firn_pixel_finder_plan(setup, FIRN_PASS_COARSE, &finder, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, column_length, finder.reach + 1, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, panels->qx, most, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, panels->qy, most, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, panels->match, most, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, panels->pixel, most, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, panels->line_phase, (int64_t)most * lines->count, err));
    firn_complex *line_phase = panels->line_phase;
    for (int kx = finder.reach; kx >= 0; kx--) {
        for (int ky = -finder.reach; ky <= finder.reach; ky++) {
            int i = firn_pixel_at(&finder, kx, ky), at = layout->pixel_count;
            if (i < 0)
                continue;
            panels->qx[at] = plane->qx[i];
            panels->qy[at] = plane->qy[i];
            panels->match[at] = finder.match[i];
            panels->pixel[at] = i;
            for (int line = 0; line < lines->count; line++) {
                firn_complex phase = firn_shift_phase(ky, lines->values[line], plane->box_px);
                *line_phase++ =
                    (firn_complex){finder.match[i] * phase.re, finder.match[i] * phase.im};
            }
            layout->pixel_count++;
            column_length[layout->column_count]++;
        }
        if (column_length[layout->column_count] > 0)
            column_kx[layout->column_count++] = kx;
    }
    layout->column_length = column_length;
    return FIRN_OK;
}

static firn_status list_shifts(const firn_levels *lines, const int32_t *column_kx,
                               firn_panels *panels, firn_error *err)
{
    const firn_search_setup *setup = panels->setup;
    const firn_search *search = setup->search;
    firn_panel_layout *layout = &panels->layout;
    int32_t *line_length, *order;
    firn_complex *phase;
    FIRN_TRY(FIRN_TAKE(setup->pool, line_length, lines->count, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, order, search->shift_count, err));
    FIRN_TRY(
        FIRN_TAKE(setup->pool, phase, (int64_t)search->shift_count * layout->column_count, err));
    layout->line_count = lines->count;
    layout->line_length = line_length;
    layout->shift = order;
    layout->shift_phase = (const float *)phase;
    for (int line = 0; line < lines->count; line++) {
        for (int s = 0; s < search->shift_count; s++) {
            if (lines->rank[s] != line)
                continue;
            line_length[line]++;
            *order++ = s;
            for (int c = 0; c < layout->column_count; c++)
                *phase++ =
                    firn_shift_phase(column_kx[c], search->shifts[s].x, setup->plane->box_px);
        }
    }
    return FIRN_OK;
}

static void fetch_panel(const firn_panels *panels, int panel, firn_frame_cache *frames,
                        float *slices)
{
    const firn_search_setup *setup = panels->setup;
    const firn_coarse_pose *views = panels->views + (int64_t)panel * panels->lanes;
    firn_slice_axes axes[FIRN_MOST_LANES];
    for (int lane = 0; lane < panels->lanes; lane++)
        axes[lane] =
            firn_frame_cache_axes(frames, views[lane].direction, views[lane].psi, FIRN_PARENT);
    firn_tile_place place = {setup->grid, panels->qx, panels->qy, panels->layout.pixel_count};
    setup->kernels->fetch_panel(firn_setup_reference(setup, views->class_index), &place, axes,
                                slices);
}

static firn_status fill_cache(const firn_turns *turns, firn_buffer *cache, firn_panels *panels,
                              firn_error *err)
{
    const firn_search_setup *setup = panels->setup;
    int64_t floats = firn_most(panel_floats(panels), 1);
    panels->cached_count = (int)firn_least(
        panels->panel_count, setup->limits.panel_bytes / (floats * (int64_t)sizeof(float)));
    FIRN_TRY(firn_buffer_reserve(cache, panels->cached_count * floats, sizeof(float), err));
    panels->cache = cache->memory;
#pragma omp parallel num_threads(setup->thread_count)
    {
        firn_frame_cache frames;
        firn_frame_cache_reset(turns, &frames);
#pragma omp for schedule(dynamic, 8)
        for (int panel = 0; panel < panels->cached_count; panel++)
            fetch_panel(panels, panel, &frames, panels->cache + panel * floats);
    }
    return FIRN_OK;
}

firn_status firn_panels_plan(const firn_search_setup *setup, const firn_turns *turns,
                             firn_buffer *cache, firn_panels *panels, firn_work *work,
                             firn_error *err)
{
    const firn_search *search = setup->search;
    *panels = (firn_panels){.setup = setup,
                            .lanes = setup->kernels->lanes,
                            .layout.correlation = setup->plane->correlation};
    firn_levels lines;
    int32_t *column_kx;
    FIRN_TRY(firn_levels_find(setup->pool, search->shifts, search->shift_count, FIRN_SHIFT_Y,
                              &lines, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, column_kx, setup->plane->radius + 1, err));
    FIRN_TRY(list_views(panels, err));
    FIRN_TRY(list_pixels(&lines, panels, column_kx, err));
    FIRN_TRY(list_shifts(&lines, column_kx, panels, err));
    FIRN_TRY(fill_cache(turns, cache, panels, err));
    work->pixels_fetched += (double)panels->cached_count * (double)panel_floats(panels) / 2;
    return FIRN_OK;
}

firn_coarse_pose firn_panels_view(const firn_panels *panels, int panel, int lane)
{
    firn_coarse_pose view = panels->views[(int64_t)panel * panels->lanes + lane % panels->lanes];
    if (lane >= panels->lanes) {
        view.psi += firn_setup_distinct_psi(panels->setup);
        if (view.psi >= panels->setup->search->grid.psi_count)
            view.prior = -INFINITY;
    }
    return view;
}

int64_t firn_panels_member_bytes(const firn_panels *panels)
{
    return (image_floats(panels) + panels->layout.pixel_count) * (int64_t)sizeof(float);
}

void firn_global_carve(const firn_panels *panels, int group_size, firn_frame_cache *frames,
                       firn_work *work, firn_carver *carver, firn_global *global)
{
    const firn_panel_layout *layout = &panels->layout;
    global->panels = panels;
    global->frames = frames;
    global->work = work;
    FIRN_CARVE(carver, global->images, group_size * image_floats(panels));
    FIRN_CARVE(carver, global->weights,
               (int64_t)(group_size + FIRN_PANEL_PARTICLES) * layout->pixel_count);
    FIRN_CARVE(carver, global->fetched, panel_floats(panels));
    FIRN_CARVE(carver, global->scratch,
               4 * (int64_t)panels->lanes * layout->line_count * layout->column_count);
}

static float *weights_of_block(const firn_global *global, int block)
{
    return global->weights +
           (int64_t)block * FIRN_PANEL_PARTICLES * global->panels->layout.pixel_count;
}

void firn_global_pack(firn_global *global, int member, const firn_pixel_operand *by_pixel)
{
    const firn_panels *panels = global->panels;
    int lines = panels->layout.line_count, pixels = panels->layout.pixel_count;
    float *image = global->images + member * image_floats(panels);
    float *weights = weights_of_block(global, member / FIRN_PANEL_PARTICLES);
    if (member % FIRN_PANEL_PARTICLES == 0)
        memset(weights, 0, (size_t)pixels * FIRN_PANEL_PARTICLES * sizeof *weights);
    const firn_complex *phase = panels->line_phase;
    for (int i = 0; i < pixels; i++, image += 2 * lines) {
        firn_pixel_operand z = by_pixel[panels->pixel[i]];
        weights[i * FIRN_PANEL_PARTICLES + member % FIRN_PANEL_PARTICLES] =
            z.weight * panels->match[i];
        for (int line = 0; line < lines; line++) {
            firn_complex shifted = firn_turn_back(z.re, z.im, *phase++);
            image[line] = shifted.re;
            image[lines + line] = shifted.im;
        }
    }
}

void firn_global_open(firn_global *global, int panel)
{
    const firn_panels *panels = global->panels;
    if (panel < panels->cached_count) {
        global->slices = panels->cache + panel * panel_floats(panels);
        global->work->bytes += (double)panel_floats(panels) * sizeof(float);
    } else {
        fetch_panel(panels, panel, global->frames, global->fetched);
        global->slices = global->fetched;
        global->work->pixels_fetched += (double)panel_floats(panels) / 2;
    }
    global->powered_block = -1;
    for (int lane = 0; lane < 2 * panels->lanes; lane++)
        global->priors[lane] = firn_panels_view(panels, panel, lane).prior;
}

float firn_global_multiply(firn_global *global, int member, const float *slices,
                           firn_panel_operands operands, float *scores)
{
    const firn_panels *panels = global->panels;
    const firn_panel_layout *layout = &panels->layout;
    global->work->products +=
        panels->lanes * ((4.0 * layout->line_count + 1) * layout->pixel_count +
                         4.0 * layout->column_count * panels->setup->search->shift_count);
    operands.image = global->images + member * image_floats(panels);
    return panels->setup->kernels->score_panel(layout, slices, &operands, global->scratch, scores);
}

float firn_global_score(firn_global *global, int member, const float *shift_prior, float *scores)
{
    const firn_panels *panels = global->panels;
    int block = member / FIRN_PANEL_PARTICLES, own = member % FIRN_PANEL_PARTICLES;
    int first = global->sparse ? own : 0;
    if (global->sparse || block != global->powered_block)
        panels->setup->kernels->panel_powers(global->slices, panels->layout.pixel_count,
                                             weights_of_block(global, block) + first,
                                             global->sparse, global->powers);
    global->powered_block = block;
    firn_panel_operands operands = {NULL, global->powers + (own - first) * panels->lanes,
                                    global->priors, shift_prior};
    return firn_global_multiply(global, member, global->slices, operands, scores);
}
