/* The kernel that adds one particle's samples to the sums, with a pixel in each lane. */
#ifndef FIRN_CPU_KERNELS_CONTRIBUTION_H
#define FIRN_CPU_KERNELS_CONTRIBUTION_H

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/simd.h"

static void add_contribution(const firn_contribution *contribution, const firn_complex_tile *phases,
                             const firn_complex_tile *slice, const float *scale_mask, int length,
                             firn_insert_tile *particle, firn_sum_tile *sums, double scale_sums[2])
{
    enum { RUN = FIRN_TILE_STEP / LANES < 4 ? FIRN_TILE_STEP / LANES : 4 };
    const firn_contribution s = *contribution;
    ints sign = sign_bits(splat(s.mate ? -1.0f : 1.0f));
    floats cross_sum = {0}, power_sum = {0};
    for (int first = 0; first < length; first += RUN * LANES) {
        /* The sum of Gamma exp(-2 pi i k.t / box) is cosine - i sine. */
        floats cosine[RUN] = {0}, sine[RUN] = {0};
        for (int t = 0; t < s.term_count; t++) {
            const firn_complex_tile *phase = phases + s.terms[t].shift;
            UNROLLED
            for (int j = 0; j < RUN; j++) {
                cosine[j] += load(phase->re + first + j * LANES) * s.terms[t].weight;
                sine[j] += load(phase->im + first + j * LANES) * s.terms[t].weight;
            }
        }
        UNROLLED
        for (int j = 0; j < RUN; j++) {
            int i = first + j * LANES;
            floats re = load(particle->terms.data.re + i), im = load(particle->terms.data.im + i);
            store(sums->data.re + i, load(sums->data.re + i) + re * cosine[j] + im * sine[j]);
            store(sums->data.im + i,
                  load(sums->data.im + i) + flip(im * cosine[j] - re * sine[j], sign));
            store(sums->weight + i,
                  load(sums->weight + i) + load(particle->terms.weight + i) * s.weight);

            re = load(particle->model.data.re + i);
            im = load(particle->model.data.im + i);
            floats v_re = load(slice->re + i), v_im = flip(load(slice->im + i), sign);
            floats cross =
                (re * cosine[j] + im * sine[j]) * v_re + (im * cosine[j] - re * sine[j]) * v_im;
            floats power = load(particle->model.weight + i) * (v_re * v_re + v_im * v_im);
            store(particle->residual + i,
                  load(particle->residual + i) +
                      (power * (s.weight * s.scale * s.scale) - cross * (2 * s.scale)));
            cross_sum += cross * load(scale_mask + i);
            power_sum += power * load(scale_mask + i);
        }
    }
    scale_sums[0] += add_lanes(cross_sum);
    scale_sums[1] += add_lanes(power_sum) * s.weight;
}

#endif
