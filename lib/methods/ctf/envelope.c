/* B-factors and scales by least squares, with each shell weighted by its FSC over its noise. */
#include "methods/ctf/micrograph.h"

/* By ring, with a CTF that has neither B-factor nor scale. */
typedef struct {
    double cross[FIRN_MOST_RINGS], power[FIRN_MOST_RINGS];
} ring_sums;

typedef struct {
    double bfactor_angstrom2, scale, cost;
} envelope;

static void add_particle(const firn_micrograph *m, int particle, ring_sums *sums)
{
    const float *cross = firn_ring_sums_of(m, particle, FIRN_RING_CROSS);
    const float *power = firn_ring_sums_of(m, particle, FIRN_RING_POWER);
    for (int r = 0; r < m->study->pixels.ring_count; r++) {
        sums->cross[r] += cross[r];
        sums->power[r] += power[r];
    }
}

static envelope envelope_at(const firn_study *study, const ring_sums *sums,
                            double bfactor_angstrom2)
{
    double per_phase = 1 / (FIRN_PI * firn_wavelength_angstrom(study->pixels.optics->voltage_kv));
    double cross = 0, power = 0;
    for (int r = 0; r < study->pixels.ring_count; r++) {
        double factor = exp(-bfactor_angstrom2 / 4 * study->pixels.ring_phase_rad[r] * per_phase);
        cross += factor * sums->cross[r];
        power += factor * factor * sums->power[r];
    }
    double scale = fmax(power > 0 ? cross / power : 1, study->request->envelope.least_scale);
    return (envelope){bfactor_angstrom2, scale, scale * (scale * power / 2 - cross)};
}

/* A grid over the range, and then ever finer steps to either side of the best. */
static envelope best_envelope(const firn_study *study, const ring_sums *sums)
{
    enum { GRID_STEPS = 16 };
    const firn_ctf_envelope_request *request = &study->request->envelope;
    double low = request->lowest_angstrom2, high = request->highest_angstrom2;
    double step = (high - low) / GRID_STEPS;
    envelope best = envelope_at(study, sums, fmax(low, fmin(0, high)));
    for (int i = 0; i <= GRID_STEPS; i++) {
        envelope trial = envelope_at(study, sums, low + i * step);
        best = trial.cost < best.cost ? trial : best;
    }
    while (step > 0.02) {
        double middle = best.bfactor_angstrom2;
        step /= 2;
        for (int side = -1; side <= 1; side += 2) {
            envelope trial = envelope_at(study, sums, fmax(low, fmin(middle + side * step, high)));
            best = trial.cost < best.cost ? trial : best;
        }
    }
    return best;
}

static void fit_micrograph(const firn_micrograph *m)
{
    const firn_ctf_envelope_request *request = &m->study->request->envelope;
    int together = request->scope == FIRN_CTF_BY_MICROGRAPH ? m->count : 1;
    for (int first = 0; first < m->count; first += together) {
        ring_sums sums = {0};
        for (int p = first; p < first + together; p++)
            add_particle(m, p, &sums);
        envelope best = best_envelope(m->study, &sums);
        for (int p = first; p < first + together; p++) {
            m->values[p].of[FIRN_CTF_BFACTOR] = best.bfactor_angstrom2 + request->offset_angstrom2;
            m->values[p].of[FIRN_CTF_SCALE] = best.scale;
        }
    }
}

firn_status firn_envelope_fit(firn_micrograph_batch *batch, firn_error *err)
{
    for (int p = 0; p < batch->count; p++) {
        batch->values[p].of[FIRN_CTF_BFACTOR] = 0;
        batch->values[p].of[FIRN_CTF_SCALE] = 1;
    }
    firn_batch_weigh_for_envelopes(batch);
    FIRN_TRY(firn_batch_sum(batch, FIRN_RING_SUMS, batch->values, err));
#pragma omp parallel for schedule(dynamic)
    for (int m = 0; m < batch->micrograph_count; m++)
        fit_micrograph(&batch->micrographs[m]);
    return FIRN_OK;
}
