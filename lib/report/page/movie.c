#include "report/page/movie.h"

#include <string.h>

#include "base/buffer.h"
#include "base/first_failure.h"
#include "report/page/parts.h"
#include "report/pictures/raster.h"

enum { SURFACE_PX = 160 };

/* The frames' strips lie one above the other in one picture, which moves behind a window. */
typedef struct {
    int count;
    firn_miniature *frames;
    firn_pool pool;
} film;

static firn_status shrink_frames(const firn_map_window *first, film *f, firn_error *err)
{
    firn_map_window window = *first;
    FIRN_TRY(FIRN_TAKE(&f->pool, f->frames, f->count, err));
    for (int i = 0; i < f->count; i++) {
        FIRN_TRY(firn_miniature_create(&window, &f->frames[i], err));
        window.values += (ptrdiff_t)window.box_px * window.box_px * window.box_px;
    }
    return FIRN_OK;
}

static firn_status draw_surfaces(film *f, firn_text *address, firn_error *err)
{
    float level = firn_miniature_level(&f->frames[f->count / 2]);
    int side = f->frames->side > SURFACE_PX ? f->frames->side : SURFACE_PX;
    int64_t area = (int64_t)FIRN_TILES * side * side;
    uint8_t *pixels = NULL;
    FIRN_TRY(FIRN_TAKE(&f->pool, pixels, f->count * area, err));
    firn_first_failure failure = {.err = err};
#pragma omp parallel for
    for (int i = 0; i < f->count; i++) {
        firn_error own;
        firn_surface surface;
        firn_status status = firn_miniature_surface(&f->frames[i], level, side, &surface, &own);
        if (status == FIRN_OK)
            memcpy(pixels + i * area, surface.light, (size_t)area);
        firn_first_failure_note(&failure, i, status, &own);
        free(surface.light);
        free(surface.voxel);
    }
    FIRN_TRY(failure.status);
    return firn_picture_append(&(firn_picture){FIRN_TILES * side, f->count * side, 1, pixels},
                               address, err);
}

static firn_status draw_projections(film *f, firn_text *address, firn_error *err)
{
    int side = f->frames->side;
    int64_t area = (int64_t)FIRN_TILES * side * side;
    float *pixels = NULL;
    FIRN_TRY(FIRN_TAKE(&f->pool, pixels, f->count * area, err));
    for (int i = 0; i < f->count; i++)
        firn_miniature_project(&f->frames[i], pixels + i * area);
    firn_raster frames = {FIRN_TILES * side, f->count * side, pixels};
    return firn_raster_draw(&frames, firn_raster_scale(&frames), address, err);
}

firn_status firn_page_movie(firn_text *page, const firn_map_window *first, int frame_count,
                            firn_error *err)
{
    film f = {.count = frame_count};
    firn_text surfaces = {0}, projections = {0};
    firn_status status = shrink_frames(first, &f, err);
    if (status == FIRN_OK)
        status = draw_surfaces(&f, &surfaces, err);
    if (status == FIRN_OK)
        status = draw_projections(&f, &projections, err);
    if (status == FIRN_OK) {
        firn_text_printf(page, "<div style=\"display:contents;--frames:%d\">", frame_count);
        firn_page_strip(page, "Surface", "movie", &surfaces);
        firn_page_strip(page, "Projections", "movie", &projections);
        firn_text_printf(page, "</div>\n");
    }
    for (int i = 0; f.frames && i < frame_count; i++)
        free(f.frames[i].values);
    firn_pool_release(&f.pool);
    firn_text_free(&surfaces);
    firn_text_free(&projections);
    return status;
}
