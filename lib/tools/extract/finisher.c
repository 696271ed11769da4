#include "tools/extract/finisher.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "io/pixels.h"
#include "tools/images/frame.h"

static const double least_deviation = 1e-10;

static firn_status set_circle(firn_finisher *f, firn_error *err)
{
    int box = f->final_px, centre = box / 2;
    double radius = f->settings->background_radius_px;
    if (radius > centre)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--bg_radius %g is more than half of the final box of %d pixels; it "
                         "counts pixels after --scale",
                         radius, box);
    for (int y = -centre; y < box - centre; y++)
        for (int x = -centre; x < box - centre; x++)
            f->background[(y + centre) * box + x + centre] = x * x + y * y > radius * radius;
    return FIRN_OK;
}

void firn_finisher_set_band(firn_finisher *finisher, double radius_px, double psi_deg)
{
    int box = finisher->final_px, centre = box / 2;
    double sine = sin(psi_deg * FIRN_RAD_PER_DEG), cosine = cos(psi_deg * FIRN_RAD_PER_DEG);
    uint8_t *restrict mark = finisher->background;
    for (int y = -centre; y < box - centre; y++)
        for (int x = -centre; x < box - centre; x++)
            *mark++ = fabs(y * cosine + x * sine) > radius_px;
}

firn_status firn_finisher_start(const firn_finish_settings *settings, int box_px, bool by_band,
                                firn_finisher *finisher, firn_error *err)
{
    int scaled = firn_scaled_box(settings, box_px), final = firn_finished_box(settings, box_px);
    *finisher = (firn_finisher){.settings = settings, .box_px = box_px, .final_px = final};
    if (scaled != box_px) {
        FIRN_TRY(firn_fourier_create(box_px, 2, &finisher->from, err));
        FIRN_TRY(firn_fourier_create(scaled, 2, &finisher->to, err));
        FIRN_TRY(FIRN_ALLOCATE(finisher->scaled, (int64_t)scaled * scaled, err));
    }
    if (final != scaled)
        FIRN_TRY(FIRN_ALLOCATE(finisher->windowed, (int64_t) final * final, err));
    FIRN_TRY(FIRN_ALLOCATE(finisher->background, (int64_t) final * final, err));
    return settings->normalise && !by_band ? set_circle(finisher, err) : FIRN_OK;
}

void firn_finisher_release(firn_finisher *finisher)
{
    firn_fourier_free(finisher->from);
    firn_fourier_free(finisher->to);
    free(finisher->scaled);
    free(finisher->windowed);
    free(finisher->background);
    *finisher = (firn_finisher){0};
}

static void remove_dust(const firn_finisher *f, size_t count, firn_draw_key key, float *image)
{
    firn_pixel_statistics s = firn_pixels_measure(image, f->background, count);
    double white = f->settings->white_dust_sigma, black = f->settings->black_dust_sigma;
    float highest = white > 0 ? (float)(s.marked_mean + white * s.marked_deviation) : INFINITY;
    float lowest = black > 0 ? (float)(s.marked_mean - black * s.marked_deviation) : -INFINITY;
    for (size_t i = 0; i < count; i++)
        if (image[i] > highest || image[i] < lowest)
            image[i] = (float)(s.marked_mean +
                               s.marked_deviation * firn_random_normal_pair(key, (uint32_t)i).re);
}

/* Sums over the background, of coordinates from the centre and of values v above a level. */
typedef struct {
    double count, x, y, xx, xy, yy, v, xv, yv;
} plane_sums;

static plane_sums sum_background(const firn_finisher *f, const float *image, float level)
{
    int box = f->final_px, centre = box / 2;
    const uint8_t *marks = f->background;
    plane_sums s = {0};
    for (int row = 0; row < box; row++, image += box, marks += box) {
        float count = 0, x = 0, xx = 0, v = 0, xv = 0;
#pragma omp simd reduction(+ : count, x, xx, v, xv)
        for (int i = 0; i < box; i++) {
            float weight = marks[i], place = weight * (float)(i - centre), value = image[i] - level;
            count += weight;
            x += place;
            xx += place * place;
            v += weight * value;
            xv += place * value;
        }
        double y = row - centre;
        s = (plane_sums){s.count + count,      s.x + x, s.y + y * count, s.xx + xx,   s.xy + y * x,
                         s.yy + y * y * count, s.v + v, s.xv + xv,       s.yv + y * v};
    }
    return s;
}

/* Subtracts the least-squares plane through the background, or only its mean. */
static void level_background(const firn_finisher *f, float *image)
{
    int box = f->final_px, centre = box / 2;
    float level = image[0];
    plane_sums s = sum_background(f, image, level);
    if (s.count == 0)
        return;
    double xx = s.xx - s.x * s.x / s.count, yy = s.yy - s.y * s.y / s.count;
    double xv = s.xv - s.x * s.v / s.count, yv = s.yv - s.y * s.v / s.count;
    double xy = s.xy - s.x * s.y / s.count, determinant = xx * yy - xy * xy;
    /* A background that is one line of pixels fixes no plane. */
    bool tilts = !f->settings->keep_ramp && determinant > 1e-9 * (xx + yy) * (xx + yy);
    double slope_x = tilts ? (xv * yy - yv * xy) / determinant : 0;
    double slope_y = tilts ? (yv * xx - xv * xy) / determinant : 0;
    double height = (s.v - slope_x * s.x - slope_y * s.y) / s.count;
    for (int row = 0; row < box; row++, image += box) {
        float start = (float)(height + slope_y * (row - centre) - slope_x * centre);
        for (int i = 0; i < box; i++)
            image[i] = image[i] - level - (start + (float)slope_x * (float)i);
    }
}

const float *firn_finisher_apply(firn_finisher *finisher, float *image, firn_draw_key key)
{
    const firn_finish_settings *settings = finisher->settings;
    int scaled = firn_scaled_box(settings, finisher->box_px), final = finisher->final_px;
    if (finisher->scaled) {
        firn_fourier_rescale(finisher->from, finisher->to, image, finisher->scaled);
        image = finisher->scaled;
    }
    if (finisher->windowed) {
        firn_frame_window(image, (firn_extent){scaled, scaled, 1}, (firn_extent){final, final, 1},
                          0, finisher->windowed);
        image = finisher->windowed;
    }
    size_t count = (size_t) final * (size_t) final;
    float gain = settings->invert ? -1 : 1;
    if (settings->normalise) {
        if (settings->white_dust_sigma > 0 || settings->black_dust_sigma > 0)
            remove_dust(finisher, count, key, image);
        level_background(finisher, image);
        double deviation = firn_pixels_measure(image, finisher->background, count).marked_deviation;
        if (deviation >= least_deviation)
            gain /= (float)deviation;
        else
            finisher->flat_count++;
    }
    if (gain != 1)
        for (size_t i = 0; i < count; i++)
            image[i] *= gain;
    return image;
}

void firn_finisher_warn_of_flat(int64_t count)
{
    if (count > 0)
        firn_log_warning("the background is constant in %" PRId64 " of the images, so they are "
                         "not normalised; firn_refine --skip_bad_images leaves constant ones out",
                         count);
}
