/* One pixel's share of the sums of backend/observer.h. Valid as both C and CUDA.
 *
 * Code that works on vectors of pixels defines FIRN_OBSERVED_LANES as their type. */
#ifndef FIRN_BACKEND_OBSERVER_TERMS_H
#define FIRN_BACKEND_OBSERVER_TERMS_H

#include "backend/observer.h"

#ifndef FIRN_OBSERVED_LANES
#define FIRN_OBSERVED_LANES float
#endif

typedef FIRN_OBSERVED_LANES firn_lanes;

typedef struct {
    firn_lanes re, im;
} firn_observed_value;

typedef struct {
    firn_lanes sine, cosine; /* C and D */
} firn_observed_ctf;

typedef struct {
    firn_observed_value image, own, other, slopes[2];
    firn_observed_ctf ctf;
    firn_lanes own_gain;
} firn_observed_pixel;

typedef struct {
    firn_lanes cross, power; /* a and b */
} firn_products;

/* Re(a conj b). */
FIRN_MATH firn_lanes firn_inner(firn_observed_value a, firn_observed_value b)
{
    return a.re * b.re + a.im * b.im;
}

/* Fills FIRN_PIXEL_SUM_COUNT terms. */
FIRN_MATH void firn_pixel_terms(const firn_observed_pixel *p, firn_lanes *terms)
{
    firn_observed_value x = p->image, y = p->other, z = p->own;
    firn_lanes c = p->ctf.sine, d = p->ctf.cosine;
    firn_lanes cross = firn_inner(x, y), power = firn_inner(y, y), factor = p->own_gain * c;
    firn_observed_value rest = {x.re - factor * z.re, x.im - factor * z.im};
    terms[FIRN_SUM_IMAGE_POWER] = firn_inner(x, x);
    terms[FIRN_SUM_CTF_POWER] = c * c;
    terms[FIRN_SUM_OWN_CROSS] = c * firn_inner(x, z);
    terms[FIRN_SUM_MUTUAL] = c * c * firn_inner(z, y);
    terms[FIRN_SUM_CROSS] = c * cross;
    terms[FIRN_SUM_POWER] = c * c * power;
    terms[FIRN_SUM_CROSS_IM] = c * (x.im * y.re - x.re * y.im);
    terms[FIRN_SUM_TURNED_CROSS] = d * cross;
    terms[FIRN_SUM_TURNED_POWER] = d * d * power;
    terms[FIRN_SUM_MIXED_POWER] = c * d * power;
    terms[FIRN_SUM_PULL] = c * firn_inner(rest, p->slopes[0]);
    terms[FIRN_SUM_PULL + 1] = c * firn_inner(rest, p->slopes[1]);
    terms[FIRN_SUM_STIFFNESS] = c * c * firn_inner(p->slopes[0], p->slopes[0]);
    terms[FIRN_SUM_STIFFNESS + 1] = c * c * firn_inner(p->slopes[0], p->slopes[1]);
    terms[FIRN_SUM_STIFFNESS + 2] = c * c * firn_inner(p->slopes[1], p->slopes[1]);
}

/* Reads the image, the own slice and the sine. */
FIRN_MATH firn_products firn_products_of(const firn_observed_pixel *p, firn_lanes cross_weight,
                                         firn_lanes power_weight, firn_lanes echo)
{
    firn_products products = {cross_weight * (firn_inner(p->image, p->own) - echo * p->ctf.sine),
                              power_weight * firn_inner(p->own, p->own)};
    return products;
}

/* Adds to FIRN_RING_SUM_COUNT sums. */
FIRN_MATH void firn_add_ring_terms(firn_products p, firn_observed_ctf ctf, firn_lanes *sums)
{
    sums[FIRN_RING_CROSS] += p.cross * ctf.sine;
    sums[FIRN_RING_TURNED_CROSS] += p.cross * ctf.cosine;
    sums[FIRN_RING_POWER] += p.power * ctf.sine * ctf.sine;
    sums[FIRN_RING_TURNED_POWER] += p.power * ctf.cosine * ctf.cosine;
    sums[FIRN_RING_MIXED_POWER] += p.power * ctf.sine * ctf.cosine;
}

/* Adds to FIRN_PHASE_SUM_COUNT sums. */
FIRN_MATH void firn_add_phase_terms(firn_products p, firn_observed_ctf ctf, firn_lanes sx,
                                    firn_lanes sy, firn_lanes *sums)
{
    firn_lanes zero = {0}, s2 = sx * sx + sy * sy, c = ctf.sine, d = ctf.cosine;
    firn_lanes terms[FIRN_PHASE_TERM_COUNT] = {zero + 1.0f, s2, sx * sx - sy * sy, 2.0f * sx * sy,
                                               s2 * s2};
    firn_lanes rest = p.cross - p.power * c, curvature = p.power * d * d;
    sums[FIRN_PHASE_COST] += c * (0.5f * p.power * c - p.cross);
    sums[FIRN_PHASE_EXCESS] += rest * c * (s2 * s2);
    FIRN_UNROLLED
    for (int t = 0; t < FIRN_PHASE_TERM_COUNT; t++) {
        sums[FIRN_PHASE_PULL + t] += rest * d * terms[t];
        FIRN_UNROLLED
        for (int u = 0; u <= t; u++)
            sums[firn_phase_matrix_sum(t, u)] += curvature * terms[t] * terms[u];
    }
}

#endif
