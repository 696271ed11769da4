/* The operations of a search among particles that are tilt stacks. Valid as both C and CUDA.
 *
 * Such a particle is a list of images. One class, orientation A and 3D shift t explain them all:
 * an image with the projection R shows the slice at R A, moved by the first two rows of R t. Its
 * transfer function H, the CTF times the weight for its dose, takes the place of the CTF.
 *
 * The caller decides what is scored and inserted. A search has lanes, each of which holds a few
 * prepared particles. One thread at a time uses a lane, and different lanes may run at once.
 * Lengths, priors and transforms are as in backend/search.h. */
#ifndef FIRN_BACKEND_TILTS_H
#define FIRN_BACKEND_TILTS_H

#include "backend/backend.h"
#include "backend/peak_climb.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    float m[3][3];
} firn_turn;

typedef struct {
    float v[3];
} firn_shift3;

typedef struct {
    firn_turn projection;
    firn_shift origin; /* a shift of both transforms, made as a phase after masking */
    firn_ctf ctf;
    float dose, bfactor_per_dose; /* for firn_dose_weight; no dose without a CTF */
    int32_t particle;             /* in the lane */
    int64_t number;               /* keys its random draws */
} firn_tilt_image;

typedef struct {
    int64_t id;
    int32_t group, first_image, image_count;
    float scale;
} firn_tilt_particle;

/* The screen gives approximate scores from one volume, into which a particle's images are merged.
 * Its shifts are a cube of FIRN_SCREEN_SIDE^3 points about zero, numbered [x][y][z]. */
enum { FIRN_SCREEN_SIDE = 5, FIRN_SCREEN_SHIFTS = 125, FIRN_SCREEN_LARGEST_RADIUS = 16 };

typedef struct {
    int radius; /* in unpadded voxels; 0 for no screen */
    bool correlation;
    float gain;            /* makes up for what merging takes from the images */
    firn_volume_grid grid; /* of the merged volume */
    int voxel_count;       /* with x >= 0 and r <= radius */
    /* [radius + coordinate]: the cosine and sine of the phase of one step, and of two. */
    float waves[2 * FIRN_SCREEN_LARGEST_RADIUS + 1][4];
} firn_tilt_screen;

/* What it points to is borrowed until the search is closed. */
struct firn_tilt_setup {
    /* Only its imaging, sums, active classes, particle count, mask, seed, insert_residual and
     * scale_shells count. */
    const firn_search *search;
    firn_image_source stacks; /* gives all of a particle's images, in the format of the job's */
    int most_images;          /* of a particle */
    int most_shifts;          /* of a block, and in the insertions of a particle */
    int thread_count;
    firn_tilt_screen screen;
    int orientation_count; /* of the screen */
    const firn_turn *orientations;
};

/* Every pair of some orientations and some shifts, for one particle and class. */
typedef struct {
    int32_t particle, class_index;
    int32_t first_orientation, orientation_count, first_shift, shift_count;
    int64_t first_score; /* they are [orientation][shift] */
} firn_tilt_block;

typedef struct {
    bool coarse; /* over the pixels of pass 1 */
    int block_count, orientation_count, shift_count;
    int64_t score_count;
    const firn_tilt_block *blocks;
    const firn_turn *orientations;
    const firn_shift3 *shifts;
} firn_tilt_scoring;

/* A pose has three small turns about the particle's axes, which act on A as those of
 * backend/peak_climb.h do, and three shifts. The sums are like the ones there. */
enum {
    FIRN_TILT_PARAMETERS = 6,
    FIRN_TILT_SHARPNESS = FIRN_PEAK_SLOPE, /* the sum of firn_peak_sharpness */
    FIRN_TILT_SLOPE,
    FIRN_TILT_CURVATURE = FIRN_TILT_SLOPE + FIRN_TILT_PARAMETERS,
    FIRN_TILT_SUM_COUNT =
        FIRN_TILT_CURVATURE + FIRN_TILT_PARAMETERS * (FIRN_TILT_PARAMETERS + 1) / 2,
};

typedef struct {
    int32_t particle, class_index;
    firn_turn orientation;
    firn_shift3 shift;
} firn_tilt_pose;

typedef struct {
    firn_shift3 shift;
    float damping; /* as in firn_sigma_point */
} firn_damped_shift;

typedef struct {
    int32_t shift; /* counted from its particle's first */
    float weight;  /* Gamma */
} firn_tilt_term;

typedef struct {
    int32_t particle, class_index;
    int32_t first_term, term_count, first_shift;
    firn_turn orientation;
} firn_tilt_entry;

/* The entries of a particle are consecutive, and have the same first_shift. */
typedef struct {
    int entry_count, term_count, shift_count;
    const firn_tilt_entry *entries;
    const firn_tilt_term *terms;
    const firn_damped_shift *shifts;
} firn_tilt_insertion;

/* A particle's sums over all its images: these three, and then three spectra. */
enum {
    FIRN_TILT_CONSTANT,    /* the part of E that no sample changes */
    FIRN_TILT_SCALE_CROSS, /* as in firn_posterior */
    FIRN_TILT_SCALE_POWER,
    FIRN_TILT_SPECTRA,
};

enum {
    FIRN_TILT_POWER,    /* of |X|^2, as in the residuals of firn_backend.expect */
    FIRN_TILT_TRANSFER, /* of scale H^2, over the plane */
    FIRN_TILT_RESIDUAL, /* of Gamma (|P|^2 - 2 Re(X_t conj P)) */
    FIRN_TILT_SPECTRUM_COUNT,
};

FIRN_MATH int firn_tilt_spectrum_index(int box_px, int spectrum)
{
    return FIRN_TILT_SPECTRA + spectrum * (box_px / 2 + 1);
}

FIRN_MATH int firn_tilt_total_count(int box_px)
{
    return firn_tilt_spectrum_index(box_px, FIRN_TILT_SPECTRUM_COUNT);
}

typedef struct {
    /* Completes the sums unless the caller has failed, and frees the search. */
    firn_status (*close)(firn_tilt_search *search, bool failed, firn_error *err);

    /* While no lane runs, before so many images are inserted. */
    firn_status (*expect_images)(firn_tilt_search *search, int count, firn_error *err);

    /* Replaces the lane's particles. Their images are consecutive. */
    firn_status (*prepare)(firn_tilt_search *search, int lane, const firn_tilt_particle *particles,
                           int count, const firn_tilt_image *images, firn_error *err);

    /* From priors [particle][shift] to peaks [particle][orientation]: the highest score with its
     * prior. A particle whose central prior is not a number is left out. */
    firn_status (*screen)(firn_tilt_search *search, int lane, int class_index,
                          const float *shift_priors, float *peaks, firn_error *err);

    /* -E without its constant term, or the sum of the images' normalised correlations. */
    firn_status (*score)(firn_tilt_search *search, int lane, const firn_tilt_scoring *scoring,
                         float *scores, firn_error *err);

    /* Gives FIRN_TILT_SUM_COUNT sums for each pose, over the first pixel_count pixels. */
    firn_status (*measure)(firn_tilt_search *search, int lane, const firn_tilt_pose *poses,
                           int count, int pixel_count, float *sums, firn_error *err);

    /* Once for the lane's particles. Gives firn_tilt_total_count sums for each. */
    firn_status (*insert)(firn_tilt_search *search, int lane, const firn_tilt_insertion *insertion,
                          float *totals, firn_error *err);
} firn_tilt_operations;

/* Each backend's state starts with this. */
struct firn_tilt_search {
    const firn_tilt_operations *operations;
    int lane_count, lane_size; /* the second in particles */
};

/* ---- From a particle's frame to an image's, and back ---- */

FIRN_MATH firn_turn firn_turn_product(const firn_turn *left, const firn_turn *right)
{
    firn_turn product;
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            product.m[i][j] = left->m[i][0] * right->m[0][j] + left->m[i][1] * right->m[1][j] +
                              left->m[i][2] * right->m[2][j];
    return product;
}

FIRN_MATH firn_slice_axes firn_tilt_axes(const firn_turn *projection, const firn_turn *orientation)
{
    firn_turn a = firn_turn_product(projection, orientation);
    firn_slice_axes axes = {{a.m[0][0], a.m[0][1], a.m[0][2]}, {a.m[1][0], a.m[1][1], a.m[1][2]}};
    return axes;
}

FIRN_MATH firn_shift firn_tilt_shift(const firn_turn *projection, firn_shift3 t)
{
    const float *x = projection->m[0], *y = projection->m[1];
    firn_shift shift = {x[0] * t.v[0] + x[1] * t.v[1] + x[2] * t.v[2],
                        y[0] * t.v[0] + y[1] * t.v[1] + y[2] * t.v[2]};
    return shift;
}

FIRN_MATH firn_peak_frame firn_tilt_image_frame(const firn_turn *projection,
                                                const firn_tilt_pose *pose)
{
    firn_turn a = firn_turn_product(projection, &pose->orientation);
    firn_peak_frame frame;
    for (int i = 0; i < 9; i++)
        frame.axes[i / 3][i % 3] = a.m[i / 3][i % 3];
    frame.shift = firn_tilt_shift(projection, pose->shift);
    return frame;
}

/* An image's share of one of the FIRN_TILT_SUM_COUNT sums, from its FIRN_PEAK_SUM_COUNT own. The
 * projection takes both the turns and the shifts to the image's. */
FIRN_MATH float firn_tilt_sum(const firn_turn *projection, const float *own, int index)
{
    if (index < FIRN_TILT_SLOPE)
        return index == FIRN_TILT_SHARPNESS ? firn_peak_sharpness(own) : own[index];
    int row = index - FIRN_TILT_SLOPE, column = index - FIRN_TILT_CURVATURE;
    if (column >= 0)
        for (row = 0; column > row; row++)
            column -= row + 1;
    float sum = 0;
    for (int a = row / 3 * 3; a < (row < 3 ? 3 : FIRN_POSE_PARAMETERS); a++) {
        float inner = column < 0 ? own[FIRN_PEAK_SLOPE + a] : 0;
        for (int b = column / 3 * 3; column >= 0 && b < (column < 3 ? 3 : FIRN_POSE_PARAMETERS);
             b++)
            inner += projection->m[b % 3][column % 3] *
                     own[FIRN_PEAK_CURVATURE +
                         (a > b ? firn_triangle_index(a, b) : firn_triangle_index(b, a))];
        sum += projection->m[a % 3][row % 3] * inner;
    }
    return sum;
}

/* An image's share of a score. For a correlation, the image has been divided by its norm. */
FIRN_MATH float firn_tilt_score(bool correlation, float cross, float power)
{
    if (correlation)
        return power > 0 ? cross / sqrtf(power) : 0;
    return cross - power / 2;
}

/* The voxels of a screen are in order of x, y and z. This is the largest |z| at (x, y), or -1. */
FIRN_MATH int firn_ball_height(int radius, int x, int y)
{
    int room = radius * radius - x * x - y * y;
    return room < 0 ? -1 : (int)sqrtf((float)room + 0.5f);
}

#ifdef __cplusplus
}
#endif

#endif
