/* The inner loops of the CPU backend. One source is compiled once for each instruction set.
 *
 * Most loops work on a tile: a run of the plane's pixels, short enough to stay in the first-level
 * cache. A length is a multiple of FIRN_TILE_STEP, and every tile is 64-byte aligned. */
#ifndef FIRN_CPU_KERNELS_KERNELS_H
#define FIRN_CPU_KERNELS_KERNELS_H

#include "backend/observer.h"
#include "backend/peak_math.h"
#include "backend/posed.h"
#include "backend/tilts.h"

enum {
    FIRN_TILE = 256,
    FIRN_TILE_STEP = 32,
    FIRN_MOST_LANES = 16,
    FIRN_TILE_BLOCK = 4, /* tiles of slices, or of shifted images, that are multiplied together */
    FIRN_PANEL_PARTICLES = 8, /* particles that meet a panel together */
    FIRN_PANEL_ROWS = 6,      /* lines or shifts that meet it together */
    FIRN_OCTET = 8,           /* orientations that share a strip */
    FIRN_STRIP_PAIRS = 64,    /* the most pairs of pixels in a strip */
    FIRN_STRIP_RUNS = 8,      /* the most runs in a strip */
};

/* A score's depth is its distance below the best, plus this. The floats from here to twice this are
 * evenly spaced, so the bits of a depth are a linear scale. */
#define FIRN_DEPTH_OF_BEST 32.0f

/* A slice V, an image, or the cosine and sine of a shift's angle 2 pi k.t / box. */
typedef struct {
    _Alignas(64) float re[FIRN_TILE];
    float im[FIRN_TILE];
} firn_complex_tile;

/* A particle's side of a score, Re sum(Z_t conj(V)) - sum(weight |V|^2) / 2, at one pixel. */
typedef struct {
    float re, im, weight;
} firn_pixel_operand;

/* Terms of B and W in the plane of one orientation. */
typedef struct {
    firn_complex_tile data;
    float weight[FIRN_TILE];
} firn_sum_tile;

/* A particle's side of the sums, with P0 = c V. */
typedef struct {
    firn_sum_tile terms;       /* unshifted, for Gamma = 1 */
    firn_sum_tile model;       /* c X and c^2 */
    float residual[FIRN_TILE]; /* gathers Gamma (|P|^2 - 2 Re(X_t conj P)) */
} firn_insert_tile;

/* Where the pixels of a tile lie in a padded volume. */
typedef struct {
    firn_volume_grid grid;
    const float *qx, *qy;
    int length;
} firn_tile_place;

/* A particle at a tile of an observer's pixels, as in firn_observed_pixel. */
typedef struct {
    firn_complex_tile image, own, other, slopes[2];
    const firn_observed_pixels *pixels;
    const firn_ctf *ctf;
    const float *own_gain; /* from the tile's first pixel on */
    int first, length;
} firn_observed_tile;

/* A particle's terms at a tile of its pixels, as in backend/posed.h but without the CTF. */
typedef struct {
    firn_complex_tile terms[FIRN_MOST_TERMS];
    float ctf[FIRN_TILE];
    float noise_weight[FIRN_TILE]; /* zero from `count` on */
    const firn_posed_pixels *pixels;
    const firn_posed_particle *particle;
    const float *re, *im; /* the image's transform, from the first pixel of all on */
    int first, count, length;
} firn_posed_tile;

/* Terms of B and W at up to FIRN_TILE pixels of a slice. FIRN_MOST_LANES values after the last may
 * be read, and no array need be aligned. */
typedef struct {
    const float *qx, *qy, *re, *im, *weight;
    int length;
    float curvature; /* a pixel lies curvature |q|^2 above the slice, along the viewing direction */
} firn_patch;

/* A particle's side of the score at any pose. Arrays are by pixel of the plane. */
typedef struct {
    firn_volume_grid grid;
    int box_px;
    const float *qx, *qy;
    const float *kx, *ky;          /* in the frame of the shifts */
    const firn_sum_tile *operands; /* as in firn_operand, times the match */
} firn_peak_image;

/* One fine shift of one particle at one fine orientation. */
typedef struct {
    int32_t shift;
    float weight; /* Gamma */
} firn_term;

/* What one particle adds to the sums at one fine orientation: all its terms there. */
typedef struct {
    const firn_term *terms;
    int32_t term_count, particle;
    float weight; /* the sum of their Gamma */
    float scale;
    bool mate; /* the particle's orientation is that of the slice, turned by 180 degrees */
} firn_contribution;

/* A panel holds the slices of `lanes` orientations as [pixel][real, imaginary][lane], with pixels
 * in columns of equal kx. Shifts are taken in lines of equal y, so that a score is a sum over ky
 * for each line and then a short sum over kx for each shift. */
typedef struct {
    int pixel_count, column_count, line_count;
    const int32_t *column_length;
    const int32_t *line_length;
    const int32_t *shift;     /* the index of each shift, line by line */
    const float *shift_phase; /* [shift in that order][column][cosine, sine] */
    bool correlation;
} firn_panel_layout;

/* One particle against one panel. The lanes' mates are their orientations turned by 180 degrees. */
typedef struct {
    const float *image;             /* [pixel][real, imaginary][line]: Z shifted along y */
    const float *power;             /* [lane] */
    const float *orientation_prior; /* [lane, then mate] */
    const float *shift_prior;
} firn_panel_operands;

/* The features of a screen come in pairs, in the order of their harmonics on the grid of psi. */
typedef struct {
    int shift_count, harmonic_count; /* the second is even */
    int turn_count;                  /* the steps of psi from 0 to 90 degrees */
    const int32_t *pair_count;       /* [harmonic] */
    const float *phases;             /* [turn][harmonic][cosine, sine] */
    bool prior_by_lane;              /* priors on shifts are [shift][lane] */
} firn_screen_layout;

/* The pixels (kx, ky) and (kx, -ky) for consecutive ky. */
typedef struct {
    int32_t kx, first_ky, pair_count;
} firn_run;

/* Some runs, short enough for the slices of an octet to stay in the first-level cache. */
typedef struct {
    int32_t first_pair, pair_count, run_count;
    firn_run runs[FIRN_STRIP_RUNS];
} firn_strip;

/* The slices of an octet at one pair of pixels. */
typedef struct {
    _Alignas(64) float re[2][FIRN_OCTET];
    float im[2][FIRN_OCTET];
} firn_pair_values;

/* One voxel of the references of an octet of classes. */
typedef struct {
    _Alignas(64) float re[FIRN_OCTET];
    float im[FIRN_OCTET];
} firn_class_voxel;

/* The slice of one lane of an octet, on its own. */
typedef struct {
    const float *re, *im;
    bool mate; /* the lane takes the conjugate */
} firn_lane;

/* Shifts, split into x and a height above or below their middle. Lines of opposite heights share
 * their products, and so do the two pixels of a pair. */
typedef struct {
    int pitch;                   /* frequencies in a row of the next three tables */
    const firn_complex *middle;  /* [ky]: the operands are already shifted by this */
    const firn_complex *along_x; /* [distinct x][kx]: cosine and sine */
    const firn_complex *along_y; /* [height][ky] */
    const int32_t *x_of;         /* [shift] */
    const int32_t *line_of;      /* [shift]: 2 * height, plus 1 below the middle */
    float power_share;           /* of sum(weight |V|^2), taken off each score */
} firn_shift_table;

/* One particle's side of the strips. */
typedef struct {
    firn_pixel_operand *operands; /* [pair][2] */
    firn_shift_table table;
    firn_complex *own_phases; /* for the table, if the particle has its own frame */
} firn_strip_image;

/* One particle against one octet, at some shifts. */
typedef struct {
    const firn_strip_image *image;
    const int32_t *shifts, *heights; /* each height of those shifts once */
    int32_t shift_count, height_count;
    bool mate;
    float *scores; /* [shift in that list][lane] */
    float power[FIRN_OCTET];
} firn_comparison;

typedef struct {
    const char *name;
    int lanes;

    /* What firn_ctf_value gives for the first `length` pixels. aberration_rad may be NULL. */
    void (*ctf)(const firn_ctf *ctf, firn_ctf_mode mode, const float *sx, const float *sy,
                const float *aberration_rad, int length, float *values);

    void (*phases)(const float *kx, const float *ky, firn_shift shift, int box_px, int length,
                   firn_complex_tile *phases);

    /* An observer's sums. The first adds to [sum][pixel]; the others read a particle's products, by
     * cell, and overwrite its sums. */
    void (*add_pixel_terms)(const firn_observed_tile *tile, firn_pixel_purpose purpose,
                            double (*sums)[FIRN_TILE]);
    void (*sum_rings)(const firn_observed_pixels *pixels, const firn_ctf *ctf, const float *cross,
                      const float *power, float *sums);
    void (*sum_phases)(const firn_observed_pixels *pixels, const firn_ctf *ctf, const float *cross,
                       const float *power, firn_phase_sums *sums);

    /* The first fills a tile's terms, and the others use them up. One adds to the particle's
     * products, and one gives w C Y, w C^2 and |Y|^2 for a combination Y. */
    void (*fetch_terms)(const firn_posed_terms *terms, firn_posed_tile *tile);
    void (*multiply_terms)(firn_posed_tile *tile, int term_count, float *products);
    void (*combine_terms)(const firn_posed_tile *tile, int term_count, const float *coefficients,
                          firn_sum_tile *combined, float *power);

    /* Lists the depths that lie in [from, to), with exp(score - best), and returns how many there
     * are. Both outputs need room for count + FIRN_MOST_LANES values. */
    int (*weigh)(const float *scores, int count, float best, float from, float to, float *depths,
                 float *weights);

    void (*fetch)(const firn_complex *reference, const firn_tile_place *place,
                  const firn_slice_axes *axes, firn_complex_tile *slice);

    /* Spreads a tile into a volume, and zeroes it. */
    void (*scatter)(const firn_tile_place *place, const firn_slice_axes *axes, firn_sum_tile *tile,
                    firn_sum *sums);

    /* Spreads a patch into a volume, less the pixels that its curvature lifts beyond the radius. */
    void (*spread)(firn_volume_grid grid, const firn_patch *patch, const firn_slice_axes *axes,
                   firn_sum *sums);

    /* Takes one set of axes a lane; the length may be any number. */
    void (*fetch_panel)(const firn_complex *reference, const firn_tile_place *place,
                        const firn_slice_axes *axes, float *panel);

    /* From weights[pixel][particle] to powers[particle][lane], for FIRN_PANEL_PARTICLES or for the
     * first alone. */
    void (*panel_powers)(const float *panel, int pixel_count, const float *weights, bool alone,
                         float *powers);

    /* Writes scores[shift][lane, then mate] and returns the highest. scratch has room for
     * 4 * lanes * line_count * column_count values. */
    float (*score_panel)(const firn_panel_layout *layout, const float *panel,
                         const firn_panel_operands *operands, float *scratch, float *scores);

    /* From weights[count][row] and vectors[count][lane] to sums[row][lane]. */
    void (*mix)(const float *weights, int row_count, const float *vectors, int count, float *sums);

    /* From slices[feature][lane] and image[feature][shift] to each lane's highest cross term over
     * psi and the shifts, with their priors. One below the lane's floor may come out too low.
     * scratch has room for 2 * FIRN_PANEL_ROWS * lanes values for each harmonic. */
    void (*screen)(const firn_screen_layout *layout, const float *slices, const float *image,
                   const float *shift_prior, const float *floors, float *scratch, float *peaks);

    /* Takes FIRN_OCTET sets of axes; the length is any even number. */
    void (*fetch_strip)(const firn_complex *reference, const firn_tile_place *place,
                        const firn_slice_axes *axes, firn_pair_values *slices);

    /* Makes the same with a class in each lane. It reads up to FIRN_TILE_STEP places too many. */
    void (*fetch_classes)(const firn_class_voxel *references, const firn_tile_place *place,
                          const firn_slice_axes *axes, firn_pair_values *slices);

    /* Makes the same from the pixels of each lane that start at `first`. It reads up to
     * FIRN_TILE_STEP pixels too many. */
    void (*join_lanes)(const firn_lane lanes[FIRN_OCTET], int first, int pixel_count,
                       firn_pair_values *slices);

    /* Adds a strip's share to the comparison's scores and power. scratch has room for
     * 4 * FIRN_OCTET * FIRN_STRIP_RUNS values for each height. */
    void (*score_strip)(const firn_strip *strip, const firn_pair_values *slices,
                        firn_comparison *comparison, float *scratch);

    /* Adds a contribution to the orientation's sums and to the particle's residual, and the sums of
     * Gamma Re(X_t conj P0) and Gamma |P0|^2, weighted by scale_mask, to scale_sums. */
    void (*add_contribution)(const firn_contribution *contribution, const firn_complex_tile *phases,
                             const firn_complex_tile *slice, const float *scale_mask, int length,
                             firn_insert_tile *particle, firn_sum_tile *sums, double scale_sums[2]);

    /* Gives the FIRN_PEAK_SUM_COUNT sums over the first `count` pixels. */
    void (*measure_peak)(const firn_complex *reference, const firn_peak_image *image, int count,
                         const firn_peak_frame *frame, float *sums);

    /* Multiplies by exp(exponent |k|^2). */
    void (*damp)(const float *kx, const float *ky, float exponent, int length,
                 firn_complex_tile *values);

    /* Multiplies by exp(-dose rate). */
    void (*expose)(const float *rates, float dose, int length, float *values);

    /* Overwrites the tile with the operands, moved by a shift. */
    void (*shift_operands)(const firn_sum_tile *operands, const float *kx, const float *ky,
                           firn_shift shift, int box_px, int length, firn_complex_tile *shifted);

    /* Adds the sum of Re(image conj slice) to crosses[slice][image], and that of weight |slice|^2
     * to powers[slice]. All three have room for whole blocks of FIRN_TILE_BLOCK. */
    void (*multiply_tiles)(const firn_complex_tile slices[FIRN_TILE_BLOCK], const float *weight,
                           const firn_complex_tile *images, int image_count, int length,
                           float *crosses, float *powers);

    /* Takes one orientation a lane. The first makes the panel that the second reads; see
     * backend/tilt_screen_math.h. */
    void (*fetch_ball)(const firn_complex *reference, firn_volume_grid grid, int radius,
                       const firn_turn *orientations, float *panel);
    void (*screen_ball)(const firn_tilt_screen *screen, const float *panel, const firn_sum *merged,
                        const float *shift_prior, float *peaks);
} firn_kernels;

/* name is "portable", "avx2" or "avx512", or NULL or empty for the best that this processor runs.
 * A set that it cannot run is an error. */
FIRN_NODISCARD firn_status firn_kernels_choose(const char *name, const firn_kernels **out,
                                               firn_error *err);

/* The tiles that cover some pixels, and the length of one of them. */
static inline int firn_tile_count(int pixel_count)
{
    return (pixel_count + FIRN_TILE - 1) / FIRN_TILE;
}

static inline int firn_tile_length(int pixel_count, int tile)
{
    int rest = pixel_count - tile * FIRN_TILE;
    return rest >= FIRN_TILE ? FIRN_TILE
                             : (rest + FIRN_TILE_STEP - 1) / FIRN_TILE_STEP * FIRN_TILE_STEP;
}

#endif
