#include "tools/reconstruct/bench.h"

#include <assert.h>
#include <omp.h>
#include <stdatomic.h>
#include <string.h>

#include "base/buffer.h"
#include "base/log.h"
#include "cpu/prepare.h"

struct firn_benches {
    const firn_views *views;
    int count, plan_count;
    firn_bench *benches;
    firn_fft *plans;
    firn_pool pool;
};

static const firn_fft *plans_for(const firn_benches *all, int box_px)
{
    for (int i = 0; i < all->plan_count; i++)
        if (all->plans[i].length == box_px)
            return &all->plans[i];
    return NULL;
}

static firn_status need_plans(firn_benches *all, int box_px, firn_error *err)
{
    if (plans_for(all, box_px))
        return FIRN_OK;
    return firn_fft_plan_real(box_px, 2, &all->plans[all->plan_count++], err);
}

static firn_status furnish(firn_benches *all, firn_error *err)
{
    const firn_views *views = all->views;
    int64_t box = views->largest_box_px;
    FIRN_TRY(FIRN_TAKE(&all->pool, all->benches, all->count, err));
    for (firn_bench *bench = all->benches; bench < all->benches + all->count; bench++) {
        bench->all = all;
        FIRN_TRY(FIRN_TAKE(&all->pool, bench->image, box * box, err));
        FIRN_TRY(FIRN_TAKE(&all->pool, bench->other_image, box * box, err));
        FIRN_TRY(FIRN_TAKE(&all->pool, bench->spectrum, box * (box / 2 + 1) + FIRN_TILE, err));
        FIRN_TRY(
            FIRN_TAKE(&all->pool, bench->other_spectrum, box * (box / 2 + 1) + FIRN_TILE, err));
    }
    FIRN_TRY(FIRN_TAKE(&all->pool, all->plans, views->particles->geometry_count, err));
    for (int g = 0; g < views->particles->geometry_count; g++)
        if (views->planes[g])
            FIRN_TRY(need_plans(all, views->particles->geometries[g].box_px, err));
    return FIRN_OK;
}

firn_status firn_benches_create(const firn_views *views, firn_benches **out, firn_error *err)
{
    firn_benches *all = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(all, 1, err));
    *all = (firn_benches){.views = views, .count = omp_get_max_threads()};
    firn_status status = furnish(all, err);
    if (status == FIRN_OK)
        *out = all;
    else
        firn_benches_free(all);
    return status;
}

void firn_benches_free(firn_benches *benches)
{
    if (!benches)
        return;
    for (int i = 0; i < benches->plan_count; i++)
        firn_fft_release(&benches->plans[i]);
    firn_pool_release(&benches->pool);
    free(benches);
}

firn_status firn_benches_run(firn_benches *benches, int count, firn_bench_task *task, void *context,
                             firn_error *err)
{
    firn_status outcome = FIRN_OK;
    atomic_int failed_at = count;
#pragma omp parallel for schedule(dynamic) num_threads(benches->count)
    for (int i = 0; i < count; i++) {
        firn_error own;
        firn_status status = i < failed_at
                                 ? task(context, i, &benches->benches[omp_get_thread_num()], &own)
                                 : FIRN_OK;
        if (status == FIRN_OK)
            continue;
#pragma omp critical(firn_bench_failure)
        if (i < failed_at) {
            failed_at = i;
            outcome = status;
            *err = own;
        }
    }
    return outcome;
}

void firn_bench_forward(const firn_bench *bench, int box_px, float *image, firn_complex *spectrum)
{
    const firn_fft *plans = plans_for(bench->all, box_px);
    assert(plans);
    firn_fft_forward(plans, image, spectrum);
}

void firn_bench_inverse(const firn_bench *bench, int box_px, firn_complex *spectrum, float *image)
{
    const firn_fft *plans = plans_for(bench->all, box_px);
    assert(plans);
    firn_fft_inverse(plans, spectrum, image);
}

static void predict_tile(const firn_views *views, int64_t id, firn_prediction how, int tile,
                         const firn_complex *slice, firn_complex *spectrum)
{
    firn_imaging imaging = firn_views_imaging(views, firn_view_geometry(views, id));
    const firn_plane *plane = imaging.plane;
    int group = views->particles->optics_group[id], first = tile * FIRN_TILE;
    const firn_complex *correction = how.aberrated ? views->groups[group].correction : NULL;
    float ctf[FIRN_TILE];
    firn_complex_tile phases;
    firn_tile_ctf(views->kernels, &imaging, group, &views->particles->ctf[id], tile, ctf);
    views->kernels->phases(plane->kx + first, plane->ky + first,
                           firn_centring_shift(firn_view_origin_px(views, id), plane->box_px),
                           plane->box_px, firn_tile_length(plane->count, tile), &phases);
    for (int i = 0; i < FIRN_TILE && first + i < plane->predicted_count; i++) {
        int source = plane->source[first + i];
        float gain = how.scale * (how.squared_ctf ? ctf[i] * ctf[i] : ctf[i]);
        firn_complex factor = {gain * phases.re[i], gain * phases.im[i]};
        if (correction) {
            firn_complex c = correction[source];
            float power = c.re * c.re + c.im * c.im;
            factor = firn_complex_product(factor, (firn_complex){c.re / power, -c.im / power});
        }
        spectrum[source] = firn_complex_product(slice[first + i], factor);
    }
}

void firn_bench_predict(firn_bench *bench, const firn_projector *projector, int64_t id,
                        firn_prediction how)
{
    const firn_views *views = bench->all->views;
    const firn_plane *plane = views->planes[firn_view_geometry(views, id)];
    int box = plane->box_px, width = box / 2 + 1;
    firn_matrix orientation = firn_view_orientation(views, id);
    firn_complex *spectrum = bench->spectrum;
    firn_projector_slice(projector, plane, &orientation, bench->other_spectrum);
    memset(spectrum, 0, (size_t)box * (size_t)width * sizeof *spectrum);
    for (int tile = 0; tile < firn_tile_count(plane->predicted_count); tile++)
        predict_tile(views, id, how, tile, bench->other_spectrum, spectrum);
    for (int y = 1; 2 * y < box; y++)
        spectrum[(box - y) * width] =
            (firn_complex){spectrum[y * width].re, -spectrum[y * width].im};
    firn_bench_inverse(bench, box, spectrum, bench->other_image);
}

/* Of bench->image and bench->other_image, about their means. */
typedef struct {
    double product, predicted_power;
} likeness;

static likeness compare_images(const firn_bench *bench, int64_t id)
{
    int box_px = firn_particle_geometry(bench->all->views->particles, id)->box_px;
    int count = box_px * box_px;
    double seen = 0, predicted = 0, product = 0, power = 0;
#pragma omp simd reduction(+ : seen, predicted, product, power)
    for (int i = 0; i < count; i++) {
        seen += bench->image[i];
        predicted += bench->other_image[i];
        product += (double)bench->image[i] * bench->other_image[i];
        power += (double)bench->other_image[i] * bench->other_image[i];
    }
    return (likeness){product - seen * predicted / count, power - predicted * predicted / count};
}

void firn_bench_compare(const firn_bench *bench, int64_t id)
{
    const firn_views *views = bench->all->views;
    firn_contrast *stack = views->contrast ? &views->contrast[views->particles->stack[id]] : NULL;
    if (!stack || !firn_contrast_wants_more(stack))
        return;
    likeness found = compare_images(bench, id);
    if (found.predicted_power > 0)
        firn_contrast_add(stack, found.product / sqrt(found.predicted_power));
}

static firn_status match_grey_scale(const firn_views *views, const firn_projector *projector,
                                    firn_bench *bench, firn_error *err)
{
    likeness sum = {0};
    for (int64_t i = 0; i < views->particles->count && i < FIRN_CONTRAST_IMAGES; i++) {
        int64_t id = views->particles->file_order[i];
        FIRN_TRY(firn_images_read(views->images, id, true, bench->image, err));
        if (firn_images_backgrounds(views->images).unnormalised_count == 0)
            return FIRN_OK;
        firn_bench_predict(bench, projector, id, (firn_prediction){.scale = 1});
        likeness one = compare_images(bench, id);
        sum = (likeness){sum.product + one.product, sum.predicted_power + one.predicted_power};
    }
    firn_backgrounds found = firn_images_backgrounds(views->images);
    double gain = fabs(sum.product / sum.predicted_power);
    double own_gain = gain * found.deviation_sum / found.unnormalised_count;
    if (fabs(log(own_gain)) < fabs(log(gain)))
        firn_images_keep_grey_scale(views->images);
    return FIRN_OK;
}

firn_status firn_views_match_grey_scale(const firn_views *views, const firn_projector *projector,
                                        firn_error *err)
{
    firn_benches *benches = NULL;
    FIRN_TRY(firn_benches_create(views, &benches, err));
    firn_error ignored; /* the job meets a bad image again, and then lists all of them */
    (void)match_grey_scale(views, projector, benches->benches, &ignored);
    firn_benches_free(benches);
    return FIRN_OK;
}
