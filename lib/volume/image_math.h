/* What happens to one Fourier pixel of a particle. Valid as both C and CUDA. */
#ifndef FIRN_VOLUME_IMAGE_MATH_H
#define FIRN_VOLUME_IMAGE_MATH_H

#include "base/random.h"

/* Samples this far below the best log weight may be dropped: a million of them weigh 1.4e-5. */
#define FIRN_NEGLIGIBLE_LOG_WEIGHT 25.0f

typedef struct {
    float x, y;
} firn_shift;

/* The first two rows of an orientation: the image's axes in the map's frame. */
typedef struct {
    float x[3], y[3];
} firn_slice_axes;

FIRN_MATH firn_slice_axes firn_slice_axes_of(const firn_matrix *a)
{
    firn_slice_axes axes = {{(float)a->m[0][0], (float)a->m[0][1], (float)a->m[0][2]},
                            {(float)a->m[1][0], (float)a->m[1][1], (float)a->m[1][2]}};
    return axes;
}

/* Pixels from the centre, in an image that is stored with its centre at index 0. */
FIRN_MATH int firn_centred_position(int index, int box_px)
{
    return index < box_px - box_px / 2 ? index : index - box_px;
}

/* From a particle's best score and its sum of exp(score - best). `constant` is the part of the
 * exponent that no sample changes or, for a correlation, the image's squared norm. */
FIRN_MATH double firn_log_evidence(bool correlation, float best, double total, double constant)
{
    if (correlation)
        return constant > 0 ? best / sqrt(constant) : 0;
    return best + log(total) - constant;
}

/* An offset or a frequency as (along, across) a filament whose axis is (cos psi, sin psi). */
FIRN_MATH firn_shift firn_filament_frame(firn_shift axis, float x, float y)
{
    firn_shift turned = {x * axis.x - y * axis.y, x * axis.y + y * axis.x};
    return turned;
}

/* The inverse of firn_filament_frame. */
FIRN_MATH firn_shift firn_image_frame(firn_shift axis, float along, float across)
{
    firn_shift turned = {along * axis.x + across * axis.y, across * axis.x - along * axis.y};
    return turned;
}

typedef struct {
    float inside;     /* the image's share of the pixel; the fill has the rest */
    float background; /* the pixel's weight in the mean that is the constant fill */
} firn_mask_value;

/* At (x, y) pixels from the centre. Without a positive tube_radius_px, axis is not used. */
FIRN_MATH firn_mask_value firn_image_mask(float radius_px, float tube_radius_px, float edge_px,
                                          firn_shift axis, int x, int y)
{
    float disc = firn_soft_step(sqrtf((float)(x * x + y * y)), radius_px, edge_px), band = disc;
    if (tube_radius_px > 0)
        band = firn_soft_step(fabsf(firn_filament_frame(axis, (float)x, (float)y).y),
                              tube_radius_px, edge_px);
    firn_mask_value value = {fminf(disc, band), 1 - band};
    return value;
}

typedef struct {
    float predict; /* P0 = predict V, and P = scale P0 */
    float data;    /* B += Gamma data Y_t / sigma^2 */
    float weight;  /* W += Gamma weight / sigma^2 */
} firn_transfer;

FIRN_MATH firn_transfer firn_pixel_transfer(float ctf, float scale, bool premultiplied,
                                            bool reference_has_ctf)
{
    firn_transfer transfer = {ctf, scale * ctf, scale * ctf * scale * ctf};
    if (premultiplied) {
        transfer.predict = ctf * ctf;
        transfer.data = 1;
        transfer.weight = scale * ctf * ctf;
    }
    if (reference_has_ctf)
        transfer.predict = 1;
    return transfer;
}

/* The shell of a pixel of the half transform if it belongs to S(box), otherwise -1. */
FIRN_MATH int firn_half_disc_shell(int kx, int ky, int box_px)
{
    int shell = firn_shell(kx * kx + ky * ky);
    return shell > box_px / 2 || (kx == 0 && ky < 0) ? -1 : shell;
}

/* A Fourier coefficient of the image that fills the outside of a particle's mask. The fill at
 * r pixels from the centre is the plain Fourier series of these. Hermitian where the half
 * transform holds both mates, so that every FFT library makes the same image. */
FIRN_MATH firn_complex firn_noise_fill(uint32_t seed, int64_t particle, const float *noise_weight,
                                       int kx, int ky, int box_px)
{
    bool mated = kx == 0 || 2 * kx == box_px;
    bool mirrored = mated && ky < 0;
    int row = mirrored ? -ky : (ky + box_px) % box_px;
    int shell = firn_shell(kx * kx + ky * ky);
    float weight = noise_weight[shell < box_px / 2 ? shell : box_px / 2];
    float sigma = weight > 0 ? 1 / sqrtf(weight) : 0;
    firn_draw_key key = {seed, FIRN_DRAW_NOISE_FILL, 0, particle};
    firn_complex value = firn_random_normal_pair(key, (uint32_t)(row * (box_px / 2 + 1) + kx));
    value.re *= sigma;
    value.im *= mated && (ky == 0 || 2 * ky == box_px) ? 0 : mirrored ? -sigma : sigma;
    return value;
}

#endif
