/* B-factors and scales by least squares, with each shell weighted by its FSC over its noise. */
#include "methods/ctf/micrograph.h"

/* By ring, with a CTF that has neither B-factor nor scale. */
typedef struct {
    double cross[FIRN_MOST_RINGS], power[FIRN_MOST_RINGS];
} ring_sums;

typedef struct {
    double bfactor_angstrom2, scale, cost;
} envelope;

static void fill_weights(const firn_micrograph *m)
{
    const firn_observer *o = m->observer;
    const firn_study *study = o->study;
    const double *noise_weight = study->calibration.noise_weight + o->group * study->shell_count;
    for (int i = 0; i < o->count; i++) {
        int shell = o->shell[i];
        bool used = firn_study_uses(study, &study->request->envelope.band, shell);
        m->cross_weight[i] = m->power_weight[i] =
            used ? (float)(study->input->fsc[shell] * noise_weight[shell]) : 0;
    }
}

/* The echo goes back in, since the power of the map has its noise too. */
static firn_status add_particle(const firn_micrograph *m, int64_t particle, ring_sums *sums,
                                firn_error *err)
{
    firn_observer *o = m->observer;
    firn_products products;
    FIRN_TRY(firn_micrograph_products(m, particle, &products, err));
    firn_observer_ctf(o, &o->study->values[m->ids[particle]], false);
    for (int i = 0; i < o->count; i++)
        o->work[0][i] =
            products.cross[i] + (float)o->study->calibration.echo[o->shell[i]] * o->sine[i];
    firn_ctf_values bare = m->values[particle];
    bare.of[FIRN_CTF_BFACTOR] = 0;
    bare.of[FIRN_CTF_SCALE] = 1;
    firn_observer_ctf(o, &bare, false);
    for (int i = 0; i < o->count; i++) {
        sums->cross[o->ring[i]] += m->cross_weight[i] * o->work[0][i] * o->sine[i];
        sums->power[o->ring[i]] += m->power_weight[i] * products.power[i] * o->sine[i] * o->sine[i];
    }
    return FIRN_OK;
}

static envelope envelope_at(const firn_observer *o, const ring_sums *sums, double bfactor_angstrom2)
{
    double per_phase = 1 / (FIRN_PI * firn_wavelength_angstrom(o->optics->voltage_kv));
    double cross = 0, power = 0;
    for (int r = 0; r < o->ring_count; r++) {
        double factor = exp(-bfactor_angstrom2 / 4 * o->ring_phase_rad[r] * per_phase);
        cross += factor * sums->cross[r];
        power += factor * factor * sums->power[r];
    }
    double scale = fmax(power > 0 ? cross / power : 1, o->study->request->envelope.least_scale);
    return (envelope){bfactor_angstrom2, scale, scale * (scale * power / 2 - cross)};
}

/* A grid over the range, and then ever finer steps to either side of the best. */
static envelope best_envelope(const firn_observer *o, const ring_sums *sums)
{
    enum { GRID_STEPS = 16 };
    const firn_ctf_envelope_request *request = &o->study->request->envelope;
    double low = request->lowest_angstrom2, high = request->highest_angstrom2;
    double step = (high - low) / GRID_STEPS;
    envelope best = envelope_at(o, sums, fmax(low, fmin(0, high)));
    for (int i = 0; i <= GRID_STEPS; i++) {
        envelope trial = envelope_at(o, sums, low + i * step);
        best = trial.cost < best.cost ? trial : best;
    }
    while (step > 0.02) {
        double middle = best.bfactor_angstrom2;
        step /= 2;
        for (int side = -1; side <= 1; side += 2) {
            envelope trial = envelope_at(o, sums, fmax(low, fmin(middle + side * step, high)));
            best = trial.cost < best.cost ? trial : best;
        }
    }
    return best;
}

firn_status firn_envelope_fit(firn_micrograph *micrograph, firn_error *err)
{
    const firn_ctf_envelope_request *request = &micrograph->observer->study->request->envelope;
    int64_t together = request->scope == FIRN_CTF_BY_MICROGRAPH ? micrograph->count : 1;
    fill_weights(micrograph);
    for (int64_t first = 0; first < micrograph->count; first += together) {
        ring_sums sums = {0};
        for (int64_t p = first; p < first + together; p++)
            FIRN_TRY(add_particle(micrograph, p, &sums, err));
        envelope best = best_envelope(micrograph->observer, &sums);
        for (int64_t p = first; p < first + together; p++) {
            micrograph->values[p].of[FIRN_CTF_BFACTOR] =
                best.bfactor_angstrom2 + request->offset_angstrom2;
            micrograph->values[p].of[FIRN_CTF_SCALE] = best.scale;
        }
    }
    return FIRN_OK;
}
