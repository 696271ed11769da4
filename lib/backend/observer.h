/* Particles of known pose against two half maps, reduced to the sums that CTF fits need.
 *
 * X is a particle's centred transform, Z the slice of its own half map, Y that of the other, and G
 * the slope of Y. C is the CTF and D its derivative by its phase. An observer is focused on one
 * optics group at a time. It lives within one iteration of its device, outside any search, and its
 * calls follow the rules of backend/backend.h. */
#ifndef FIRN_BACKEND_OBSERVER_H
#define FIRN_BACKEND_OBSERVER_H

#include "backend/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

/* G is a difference across twice this, in pixels of the map. */
#define FIRN_SLOPE_STEP 0.25f

enum { FIRN_OBSERVED_BLOCK = 32, FIRN_MOST_RINGS = 512 };

/* The Fourier pixels of an optics group. All of them, and the steps to either side, lie within the
 * references. */
typedef struct {
    int box_px;
    /* Arrays by pixel are aligned, and padded with zeros to `length`, a multiple of the block. */
    int count, length;
    int32_t *source;                    /* in the image's half transform */
    float *kx, *ky, *qx, *qy, *sx, *sy; /* as in firn_plane */
    float *even_rad;
    firn_complex *correction; /* as in firn_optics_tables, with the transform's normalisation */

    /* The pixels again, in a table with a column for each ring. Rings of equal width in |s|^2 hold
     * about as many, so few cells are empty, and sums by ring are sums of rows. */
    int ring_pitch, ring_depth; /* columns, a multiple of the block; rows */
    int32_t *cell;              /* by pixel: row * ring_pitch + ring */
    float *cell_sx, *cell_sy, *cell_even_rad;
} firn_observed_pixels;

typedef struct {
    int64_t id;
    int32_t half; /* 0 or 1 */
    firn_slice_axes axes;
    firn_shift centre; /* in the image, from its first pixel */
    firn_ctf ctf;
} firn_observed_particle;

/* ---- Sums over particles, at each pixel ---- */

enum {
    FIRN_SUM_IMAGE_POWER,                   /* |X|^2 */
    FIRN_SUM_CTF_POWER,                     /* C^2 */
    FIRN_SUM_OWN_CROSS,                     /* C Re(X conj Z) */
    FIRN_SUM_MUTUAL,                        /* C^2 Re(Z conj Y) */
    FIRN_SUM_CROSS,                         /* C Re(X conj Y) */
    FIRN_SUM_POWER,                         /* C^2 |Y|^2 */
    FIRN_SUM_CROSS_IM,                      /* C Im(X conj Y) */
    FIRN_SUM_TURNED_CROSS,                  /* D Re(X conj Y) */
    FIRN_SUM_TURNED_POWER,                  /* D^2 |Y|^2 */
    FIRN_SUM_MIXED_POWER,                   /* C D |Y|^2 */
    FIRN_SUM_PULL,                          /* C Re((X - own_gain C Z) conj G), for x and y */
    FIRN_SUM_STIFFNESS = FIRN_SUM_PULL + 2, /* C^2 Re(G conj G), for xx, xy and yy */
    FIRN_PIXEL_SUM_COUNT = FIRN_SUM_STIFFNESS + 3,
};

typedef struct {
    double of[FIRN_PIXEL_SUM_COUNT];
} firn_pixel_sums;

/* Each takes a run of those sums. */
typedef enum {
    FIRN_FOR_CALIBRATION,   /* up to the power */
    FIRN_FOR_ABERRATIONS,   /* from the cross term to the mixed power */
    FIRN_FOR_MAGNIFICATION, /* from the cross term on */
} firn_pixel_purpose;

FIRN_MATH int firn_first_pixel_sum(firn_pixel_purpose purpose)
{
    return purpose == FIRN_FOR_CALIBRATION ? FIRN_SUM_IMAGE_POWER : FIRN_SUM_CROSS;
}

FIRN_MATH int firn_end_of_pixel_sums(firn_pixel_purpose purpose)
{
    return purpose == FIRN_FOR_CALIBRATION   ? FIRN_SUM_CROSS_IM
           : purpose == FIRN_FOR_ABERRATIONS ? FIRN_SUM_PULL
                                             : FIRN_PIXEL_SUM_COUNT;
}

/* ---- Sums over the pixels of one particle ---- */

/* By pixel. A particle's products are a = cross (Re(X conj Z) - echo C), with the CTF that it is
 * held with, and b = power |Z|^2. Its cost under any CTF is then the sum of b C^2 / 2 - a C. */
typedef struct {
    const float *cross, *power, *echo;
} firn_product_weights;

typedef struct {
    int32_t particle; /* among those that are held */
    firn_ctf ctf;
} firn_ctf_trial;

enum {
    FIRN_RING_CROSS,        /* a C */
    FIRN_RING_TURNED_CROSS, /* a D */
    FIRN_RING_POWER,        /* b C^2 */
    FIRN_RING_TURNED_POWER, /* b D^2 */
    FIRN_RING_MIXED_POWER,  /* b C D */
    FIRN_RING_SUM_COUNT,
};

/* The terms t of the CTF's phase: 1, |s|^2, sx^2 - sy^2, 2 sx sy and |s|^4. */
enum { FIRN_PHASE_TERM_COUNT = 5 };

enum {
    FIRN_PHASE_COST,
    FIRN_PHASE_EXCESS, /* (a - b C) C |s|^4: by how much the curvature in |s|^2 passes the matrix's
                        */
    FIRN_PHASE_PULL,   /* (a - b C) D t */
    FIRN_PHASE_MATRIX =
        FIRN_PHASE_PULL + FIRN_PHASE_TERM_COUNT, /* b D^2 t t', the lower triangle */
    FIRN_PHASE_SUM_COUNT =
        FIRN_PHASE_MATRIX + FIRN_PHASE_TERM_COUNT * (FIRN_PHASE_TERM_COUNT + 1) / 2,
};

typedef struct {
    double of[FIRN_PHASE_SUM_COUNT];
} firn_phase_sums;

/* For u <= t. */
FIRN_MATH int firn_phase_matrix_sum(int t, int u)
{
    return FIRN_PHASE_MATRIX + firn_triangle_index(t, u);
}

/* ---- The operations ---- */

struct firn_observer_setup {
    firn_reference *halves[2];                  /* set, and borrowed */
    firn_status (*check_stop)(firn_error *err); /* any thread may call it */
};

typedef struct {
    void (*close)(firn_observer *observer);

    /* Borrows *pixels until the next focus, and lets go of the particles that are held. */
    firn_status (*focus)(firn_observer *observer, const firn_observed_pixels *pixels,
                         firn_error *err);

    /* Adds to the purpose's part of sums. They and own_gain are by pixel. */
    firn_status (*sum_pixels)(firn_observer *observer, const firn_observed_particle *particles,
                              int count, firn_pixel_purpose purpose, const float *own_gain,
                              firn_pixel_sums *sums, firn_error *err);

    /* Keeps the products of up to `capacity` particles, in place of those before. */
    firn_status (*hold)(firn_observer *observer, const firn_observed_particle *particles, int count,
                        const firn_product_weights *weights, firn_error *err);

    /* These two take no more trials than there are particles held. sums is
     * [trial][FIRN_RING_SUM_COUNT][ring_pitch] for the first. */
    firn_status (*sum_rings)(firn_observer *observer, const firn_ctf_trial *trials, int count,
                             float *sums, firn_error *err);
    firn_status (*sum_phases)(firn_observer *observer, const firn_ctf_trial *trials, int count,
                              firn_phase_sums *sums, firn_error *err);
} firn_observer_operations;

/* Each backend's state starts with this. */
struct firn_observer {
    const firn_observer_operations *operations;
    firn_device *device; /* that does the work */
    int capacity;        /* set by focus; at least 1 */
};

#ifdef __cplusplus
}
#endif

#endif
