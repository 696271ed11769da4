/* Particles at given poses, against several maps at once.
 *
 * The device keeps each image's unmasked transform from its first use on, out to a fixed radius, as
 * far as it has room; the others are transformed at each use. Poses, CTFs and weights may change
 * from call to call. Maps and sums are small, so they lie on the host, on grids of their own. This
 * is thus independent of the device's iterations and handles. Calls are made outside any search,
 * and follow the rules of backend/backend.h.
 *
 * A particle has a list of terms, which are images: its own centred transform X; if there is a
 * mean, the mean's slice and that slice's derivatives by the pose and by a blur; and a slice of
 * each map. All but X are multiplied by the CTF C, which is squared for a premultiplied image. */
#ifndef FIRN_BACKEND_POSED_H
#define FIRN_BACKEND_POSED_H

#include "backend/backend.h"
#include "base/buffer.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    FIRN_TERM_IMAGE,
    FIRN_TERM_MEAN,
    /* By radians about the image's x, y and z axes. A turn t moves the point p that a pixel reads,
     * in the image's frame, to p + t x p. */
    FIRN_TERM_TURN,
    FIRN_TERM_SHIFT = FIRN_TERM_TURN + 3, /* by the particle's origin x and y, in image pixels */
    /* The slice times |k|^2, in squared radians a pixel: what a B-factor changes and, at second
     * order, an error of the pose. */
    FIRN_TERM_BLUR = FIRN_TERM_SHIFT + 2,
    FIRN_TERMS_WITH_MEAN,
    FIRN_MOST_POSED_MAPS = 16,
    FIRN_MOST_TERMS = FIRN_TERMS_WITH_MEAN + FIRN_MOST_POSED_MAPS,
    FIRN_MOST_TARGETS = 32,
};

/* The Fourier pixels of an optics group, ring by ring, without the origin. Arrays are aligned, and
 * padded with zeros to a multiple of FIRN_PLANE_BLOCK. */
typedef struct {
    int box_px, count;
    bool premultiplied;
    int32_t *source, *shell;  /* in the image's half transform; of the maps */
    float *kx, *ky, *sx, *sy; /* as in firn_plane */
    float *qx, *qy;           /* likewise, without padding */
    float *even_rad;
    float *damage_rate;       /* that of firn_damage_rate without a B-factor */
    firn_complex *correction; /* as in firn_optics_tables, with the transform's normalisation */
    int32_t *ends;            /* [last shell]: the pixels with |q| below that */
} firn_posed_pixels;

/* Lists the pixels of a plane that was made without padding, for maps of shell_count shells. They
 * lie in the pool. */
FIRN_NODISCARD firn_status firn_posed_pixels_list(const firn_plane *plane,
                                                  const firn_group_optics *optics, int shell_count,
                                                  firn_pool *pool, firn_posed_pixels *pixels,
                                                  firn_error *err);

/* All is borrowed until the images are closed. */
struct firn_posed_setup {
    int shell_count; /* of the arrays by shell; calls reach shell_count - 1 at most */
    int group_count;
    const firn_posed_pixels *groups;
    firn_ctf_mode ctf_mode;
    int64_t host_bytes;                         /* that a device may keep in the host's memory */
    firn_status (*check_stop)(firn_error *err); /* any thread may call it */
    /* Likewise, as particles are done. One whose image is transformed first may count twice. */
    void (*count_done)(void *context, int count);
    void *context;
};

typedef struct {
    int64_t id;
    int32_t group;
    float intensity; /* multiplies the image */
    firn_slice_axes axes;
    firn_shift centre; /* in the image, from its first pixel */
    firn_ctf ctf;
    bool is_tilt; /* see firn_tilt_factors */
    float dose;
} firn_posed_particle;

typedef struct {
    float image, ctf; /* what multiplies X; and C */
} firn_posed_factors;

/* For an image of a tilt stack, whose dose leaves this share of the signal. The noise of
 * premultiplied tilts differs widely with the dose, so they are divided by their transfer function
 * again, wherever that is not near a zero. */
FIRN_MATH firn_posed_factors firn_tilt_factors(bool premultiplied, float ctf, float scale,
                                               float share)
{
    float h = ctf * share, least = 0.15f * scale * share;
    float image = premultiplied ? h / (h * h + least * least + 4e-4f) : 1;
    firn_posed_factors factors = {image, premultiplied ? image * h * h : h};
    return factors;
}

/* Spectra are those of firn_padded_analyse for slices, followed by FIRN_VOLUME_SLACK_BYTES. Every
 * grid of a call reaches last_shell or further. Pixels with |q| < last_shell count. */
typedef struct {
    int last_shell;
    const float *noise_weight; /* [group][shell]: w, which is 1 / sigma^2 */
    const firn_complex *mean;  /* may be NULL */
    firn_volume_grid mean_grid;
    int map_count;
    const firn_complex *maps[FIRN_MOST_POSED_MAPS];
    firn_volume_grid map_grid;
} firn_posed_terms;

FIRN_MATH int firn_first_map_term(const firn_posed_terms *terms)
{
    return terms->mean ? FIRN_TERMS_WITH_MEAN : FIRN_TERM_IMAGE + 1;
}

FIRN_MATH int firn_term_count(const firn_posed_terms *terms)
{
    return firn_first_map_term(terms) + terms->map_count;
}

/* Of one particle. That of terms s >= t lies at firn_triangle_index(s, t). */
FIRN_MATH int firn_product_count(const firn_posed_terms *terms)
{
    return firn_triangle_index(firn_term_count(terms), 0);
}

typedef struct {
    float data, weight;
} firn_target_share;

/* With Y a combination of a particle's terms, each target's B gets data w C Y, and its W gets
 * weight w C^2. A share of zeros costs nothing. */
typedef struct {
    const float *coefficients;       /* [particle][term] */
    int target_count;                /* may be 0 */
    const firn_target_share *shares; /* [particle][target] */
    firn_volume_grid grid;
    firn_sum *sums[FIRN_MOST_TARGETS]; /* overwritten; as in firn_host_sums */
    double *power;                     /* [group][shell], added to: |Y|^2; may be NULL */
} firn_posed_insertion;

void firn_posed_add_sums(firn_sum *sums, const firn_sum *more, int64_t count);

typedef struct {
    void (*close)(firn_posed_images *images);

    /* products gets [particle][product]: the sum over the pixels of w Re(a conj b), for each pair
     * of terms. The product of an image less its prediction with itself is twice the exponent E. */
    firn_status (*multiply)(firn_posed_images *images, const firn_posed_terms *terms,
                            const firn_posed_particle *particles, int count, float *products,
                            firn_error *err);

    firn_status (*insert)(firn_posed_images *images, const firn_posed_terms *terms,
                          const firn_posed_particle *particles, int count,
                          const firn_posed_insertion *insertion, firn_error *err);
} firn_posed_operations;

/* Each backend's state starts with this. A particle may come several times in a call. */
struct firn_posed_images {
    const firn_posed_operations *operations;
    firn_device *device;
};

#ifdef __cplusplus
}
#endif

#endif
