#include "report/pictures/pictures.h"

#include <math.h>
#include <stdlib.h>

#include "report/pictures/difference.h"

firn_status firn_sketch_map(const firn_map_window *map, const firn_mask_pictures *mask,
                            firn_class_pictures *pictures, firn_error *err)
{
    firn_sketch *sketch = &pictures->sketch;
    pictures->width_px = map->shown_px;
    sketch->surface_px = map->class_count > 1 ? 112 : 200;
    FIRN_TRY(firn_raster_of_slices(map, mask->offsets_px, &sketch->slices, err));
    FIRN_TRY(firn_miniature_interpolate(map, &sketch->miniature, err));
    return firn_raster_of_projections(&sketch->miniature, &sketch->projections, err);
}

firn_status firn_sketch_average(const firn_map_window *image, firn_class_pictures *pictures,
                                firn_error *err)
{
    pictures->width_px = image->shown_px;
    return firn_raster_of_average(image, &pictures->sketch.projections, err);
}

static void release_sketch(firn_sketch *sketch)
{
    free(sketch->slices.values);
    free(sketch->projections.values);
    free(sketch->miniature.values);
    *sketch = (firn_sketch){0};
}

/* ---- One scale ---- */

/* What each class alone would be drawn with. */
static void measure(firn_sketch *sketch)
{
    double *own = sketch->measures;
    firn_grey_scale scale = firn_raster_scale(&sketch->projections);
    own[FIRN_PROJECTION_BLACK] = scale.black;
    own[FIRN_PROJECTION_WHITE] = scale.white;
    if (!sketch->miniature.values)
        return;
    scale = firn_raster_scale(&sketch->slices);
    own[FIRN_SLICE_BLACK] = scale.black;
    own[FIRN_SLICE_WHITE] = scale.white;
    own[FIRN_SURFACE_LEVEL] = firn_miniature_level(&sketch->miniature);
}

/* Neither a few bright images of ice nor many faint empty ones should set the scale. */
static double weight_of(const firn_sketch *sketch)
{
    double weight = fmax(sketch->share, 1e-6) * sketch->measures[FIRN_PROJECTION_WHITE];
    return weight > 0 && weight < INFINITY ? weight : 0;
}

/* A weighted quantile, counted from zero outward, with headroom as far as any class needs it. */
static double common(const firn_class_pictures *classes, int count, int measure, double headroom)
{
    const double share = headroom > 1 ? 0.7 : 0.5;
    double found = INFINITY, farthest = 0;
    for (int c = 0; c < count; c++) {
        double own = classes[c].sketch.measures[measure], within = 0, total = 0;
        for (int other = 0; other < count; other++) {
            const firn_sketch *sketch = &classes[other].sketch;
            total += weight_of(sketch);
            within += fabs(sketch->measures[measure]) <= fabs(own) ? weight_of(sketch) : 0;
        }
        found = within >= share * total && fabs(own) < fabs(found) ? own : found;
        farthest = fmax(farthest, fabs(own));
    }
    return copysign(fmin(headroom * fabs(found), farthest), found);
}

static firn_status draw_surface(const firn_miniature *map, float level, int least_px,
                                firn_text *address, firn_error *err)
{
    firn_surface surface;
    firn_status status = firn_miniature_surface(map, level, least_px, &surface, err);
    if (status == FIRN_OK)
        status = firn_picture_append(
            &(firn_picture){FIRN_TILES * surface.side, surface.side, 1, surface.light}, address,
            err);
    free(surface.light);
    free(surface.voxel);
    return status;
}

static firn_status draw_class(const double *scale, firn_class_pictures *pictures, firn_error *err)
{
    const firn_sketch *sketch = &pictures->sketch;
    firn_grey_scale grey = {scale[FIRN_PROJECTION_BLACK], scale[FIRN_PROJECTION_WHITE]};
    if (!sketch->miniature.values)
        return firn_raster_draw(&sketch->projections, grey, &pictures->average, err);
    FIRN_TRY(firn_raster_draw(&sketch->projections, grey, &pictures->projections, err));
    grey = (firn_grey_scale){scale[FIRN_SLICE_BLACK], scale[FIRN_SLICE_WHITE]};
    FIRN_TRY(firn_raster_draw(&sketch->slices, grey, &pictures->slices, err));
    float level = (float)scale[FIRN_SURFACE_LEVEL];
    FIRN_TRY(draw_surface(&sketch->miniature, level, sketch->surface_px, &pictures->surface, err));
    return firn_pack_miniature(&sketch->miniature, level, &pictures->packed, err);
}

firn_status firn_draw_sketches(firn_class_pictures *classes, int count, int *base, firn_error *err)
{
    int heaviest = 0;
    for (int c = 0; c < count; c++) {
        if (classes[c].sketch.projections.values)
            measure(&classes[c].sketch);
        if (weight_of(&classes[c].sketch) > weight_of(&classes[heaviest].sketch))
            heaviest = c;
    }
    double scale[FIRN_MEASURES];
    for (int m = 0; m < FIRN_MEASURES; m++)
        scale[m] = common(classes, count, m, m == FIRN_SURFACE_LEVEL ? 1 : 1.25);
    const firn_raster *from = &classes[heaviest].sketch.projections;
    for (int c = 0; c < count; c++) {
        const firn_sketch *sketch = &classes[c].sketch;
        if (sketch->projections.values)
            FIRN_TRY(draw_class(scale, &classes[c], err));
        if (base && c != heaviest && sketch->miniature.values && from->values)
            FIRN_TRY(firn_draw_difference(from, &sketch->projections, &classes[c].difference, err));
    }
    for (int c = 0; c < count; c++)
        release_sketch(&classes[c].sketch);
    if (base)
        *base = heaviest;
    return FIRN_OK;
}

firn_status firn_draw_map(const firn_map_window *map, firn_class_pictures *pictures,
                          firn_error *err)
{
    FIRN_TRY(firn_sketch_map(map, &(firn_mask_pictures){0}, pictures, err));
    return firn_draw_sketches(pictures, 1, NULL, err);
}

void firn_class_pictures_release(firn_class_pictures *pictures)
{
    firn_text_free(&pictures->surface);
    firn_text_free(&pictures->projections);
    firn_text_free(&pictures->slices);
    firn_text_free(&pictures->views);
    firn_text_free(&pictures->average);
    firn_text_free(&pictures->difference);
    firn_text_free(&pictures->packed.address);
    release_sketch(&pictures->sketch);
}
