#include "tools/reconstruct/prediction.h"

#include <string.h>

#include "cpu/prepare.h"

static void predict_tile(const firn_views *views, int64_t id, firn_prediction how,
                         firn_shift origin_px, int tile, const firn_complex *slice,
                         firn_complex *spectrum)
{
    firn_imaging imaging = firn_views_imaging(views, firn_view_geometry(views, id));
    const firn_plane *plane = imaging.plane;
    int group = views->particles->optics_group[id], first = tile * FIRN_TILE;
    const firn_complex *correction = how.aberrated ? views->groups[group].correction : NULL;
    float ctf[FIRN_TILE];
    firn_complex_tile phases;
    firn_tile_ctf(views->kernels, &imaging, group, &views->particles->ctf[id], tile, ctf);
    views->kernels->phases(plane->kx + first, plane->ky + first,
                           firn_centring_shift(origin_px, plane->box_px), plane->box_px,
                           firn_tile_length(plane->count, tile), &phases);
    for (int i = 0; i < FIRN_TILE && first + i < plane->predicted_count; i++) {
        int source = plane->source[first + i];
        float gain = how.scale * (how.squared_ctf ? ctf[i] * ctf[i] : ctf[i]);
        firn_complex factor = {gain * phases.re[i], gain * phases.im[i]};
        if (correction) {
            firn_complex c = correction[source];
            float power = c.re * c.re + c.im * c.im;
            factor = firn_complex_product(factor, (firn_complex){c.re / power, -c.im / power});
        }
        firn_complex term = firn_complex_product(slice[first + i], factor);
        spectrum[source].re += term.re;
        spectrum[source].im += term.im;
    }
}

void firn_predict_parts(const firn_views *views, firn_thread_scratch *scratch,
                        const firn_predicted_part *parts, int count, int64_t id,
                        firn_prediction how)
{
    const firn_plane *plane = views->planes[firn_view_geometry(views, id)];
    int box = plane->box_px, width = box / 2 + 1;
    firn_complex *spectrum = scratch->spectrum;
    memset(spectrum, 0, (size_t)box * (size_t)width * sizeof *spectrum);
    for (const firn_predicted_part *part = parts; part < parts + count; part++) {
        firn_projector_slice(part->projector, plane, &part->orientation, scratch->other_spectrum);
        for (int tile = 0; tile < firn_tile_count(plane->predicted_count); tile++)
            predict_tile(views, id, how, part->origin_px, tile, scratch->other_spectrum, spectrum);
    }
    for (int y = 1; 2 * y < box; y++)
        spectrum[(box - y) * width] =
            (firn_complex){spectrum[y * width].re, -spectrum[y * width].im};
    firn_fft_inverse(firn_view_fft(views, id), spectrum, scratch->other_image);
}

void firn_predict(const firn_views *views, firn_thread_scratch *scratch,
                  const firn_projector *projector, int64_t id, firn_prediction how)
{
    firn_predicted_part whole = {projector, firn_view_orientation(views, id),
                                 firn_view_origin_px(views, id)};
    firn_predict_parts(views, scratch, &whole, 1, id, how);
}

/* Of scratch->image and scratch->other_image, about their means. */
typedef struct {
    double product, predicted_power;
} likeness;

static likeness compare_images(const firn_views *views, const firn_thread_scratch *scratch,
                               int64_t id)
{
    int box_px = firn_particle_geometry(views->particles, id)->box_px;
    int count = box_px * box_px;
    double seen = 0, predicted = 0, product = 0, power = 0;
#pragma omp simd reduction(+ : seen, predicted, product, power)
    for (int i = 0; i < count; i++) {
        seen += scratch->image[i];
        predicted += scratch->other_image[i];
        product += (double)scratch->image[i] * scratch->other_image[i];
        power += (double)scratch->other_image[i] * scratch->other_image[i];
    }
    return (likeness){product - seen * predicted / count, power - predicted * predicted / count};
}

void firn_prediction_compare(const firn_views *views, const firn_thread_scratch *scratch,
                             int64_t id)
{
    firn_contrast *stack = views->contrast ? &views->contrast[views->particles->stack[id]] : NULL;
    if (!stack || !firn_contrast_wants_more(stack))
        return;
    likeness found = compare_images(views, scratch, id);
    if (found.predicted_power > 0)
        firn_contrast_add(stack, found.product / sqrt(found.predicted_power));
}

void firn_views_match_grey_scale(const firn_views *views, const firn_projector *projector)
{
    firn_thread_scratch *scratch = views->scratch;
    firn_error ignored; /* the job meets a bad image again, and then lists all of them */
    likeness sum = {0};
    for (int64_t i = 0; i < views->particles->count && i < FIRN_CONTRAST_IMAGES; i++) {
        int64_t id = views->particles->file_order[i];
        if (firn_images_read(views->images, id, true, scratch->image, &ignored) != FIRN_OK ||
            firn_images_backgrounds(views->images).unnormalised_count == 0)
            return;
        firn_predict(views, scratch, projector, id, (firn_prediction){.scale = 1});
        likeness one = compare_images(views, scratch, id);
        sum = (likeness){sum.product + one.product, sum.predicted_power + one.predicted_power};
    }
    firn_backgrounds found = firn_images_backgrounds(views->images);
    double gain = fabs(sum.product / sum.predicted_power);
    double own_gain = gain * found.deviation_sum / found.unnormalised_count;
    if (fabs(log(own_gain)) < fabs(log(gain)))
        firn_images_keep_grey_scale(views->images);
}
