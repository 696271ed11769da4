#include "tools/reconstruct/project_noise.h"

#include <inttypes.h>
#include <stdio.h>

#include "tools/reconstruct/subtract_model.h"

typedef struct {
    const firn_star *model;
    const firn_particles *particles;
    firn_pool *pool;
    bool by_optics;       /* as from RELION 4 on; before, spectra belong to scale groups */
    int32_t *model_group; /* [scale group] */
    float **spectra;      /* [optics or scale group], made at first use */
} noise_reader;

static firn_status copy_spectrum(const noise_reader *r, int number, int box_px, float **weights,
                                 firn_error *err)
{
    char name[64];
    firn_table *table = NULL;
    snprintf(name, sizeof name, "%s_%d", r->by_optics ? "model_optics_group" : "model_group",
             number);
    FIRN_TRY(firn_star_require(r->model, name, &table, err));
    const double *variances = firn_table_reals(table, "rlnSigma2Noise");
    if (!variances || firn_table_row_count(table) != box_px / 2 + 1)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "block data_%s lacks the %d values of rlnSigma2Noise for a box of %d",
                         name, box_px / 2 + 1, box_px);
    FIRN_TRY(FIRN_TAKE(r->pool, *weights, box_px / 2 + 1, err));
    for (int j = 0; j <= box_px / 2; j++)
        (*weights)[j] = variances[j] > 0 ? (float)(1 / variances[j]) : 0;
    return FIRN_OK;
}

static firn_status find_spectra(noise_reader *r, const float **weights, firn_error *err)
{
    const firn_particles *p = r->particles;
    FIRN_TRY(
        FIRN_TAKE(r->pool, r->spectra, r->by_optics ? p->optics_count : p->scale_group_count, err));
    FIRN_TRY(FIRN_TAKE(r->pool, r->model_group, p->scale_group_count, err));
    if (!r->by_optics)
        FIRN_TRY(firn_match_groups(r->model, p, r->model_group, err));
    for (int64_t id = 0; id < p->count; id++) {
        int own = r->by_optics ? p->optics_group[id] : p->scale_group[id];
        int index = r->by_optics ? own : r->model_group[own];
        if (index < 0)
            return firn_fail(err, FIRN_BAD_INPUT, "it lacks the group '%s' of '%s', line %" PRId64,
                             p->scale_group_names[own], p->path, p->line[id]);
        if (!r->spectra[own])
            FIRN_TRY(copy_spectrum(r, index + 1, firn_particle_geometry(p, id)->box_px,
                                   &r->spectra[own], err));
        weights[id] = r->spectra[own];
    }
    return FIRN_OK;
}

firn_status firn_noise_read(const char *model_path, const firn_particles *particles,
                            firn_pool *pool, const float ***weights, firn_error *err)
{
    firn_star *model = NULL;
    FIRN_TRY(FIRN_TAKE(pool, *weights, particles->count, err));
    FIRN_TRY(firn_star_read(model_path, &model, err));
    const firn_table *general = firn_star_find(model, "model_general");
    noise_reader reader = {.model = model,
                           .particles = particles,
                           .pool = pool,
                           .by_optics = general && firn_table_has(general, "rlnNrOpticsGroups")};
    firn_status status = find_spectra(&reader, *weights, err);
    if (status != FIRN_OK)
        firn_error_context(err, "--model_noise '%s'", model_path);
    firn_star_free(model);
    return status;
}

void firn_noise_add_white(uint32_t seed, int64_t id, float deviation, int box_px, float *image)
{
    firn_draw_key key = {seed, FIRN_DRAW_SIMULATED_NOISE, 0, id};
    int count = box_px * box_px;
    for (int i = 0; i < count; i += 2) {
        firn_complex pair = firn_random_normal_pair(key, (uint32_t)i / 2);
        image[i] += deviation * pair.re;
        if (i + 1 < count)
            image[i + 1] += deviation * pair.im;
    }
}

void firn_noise_add_coloured(uint32_t seed, int64_t id, const float *weights, int box_px,
                             firn_bench *bench, float *image)
{
    int width = box_px / 2 + 1;
    for (int i = 0; i < box_px * width; i++)
        bench->spectrum[i] = firn_noise_fill(seed, id, weights, i % width,
                                             firn_frequency(i / width, box_px), box_px);
    firn_bench_inverse(bench, box_px, bench->spectrum, bench->other_image);
    for (int i = 0; i < box_px * box_px; i++)
        image[i] += bench->other_image[i];
}
