#include "tools/initial/match.h"

#include <omp.h>
#include <string.h>

#include "base/pipeline.h"
#include "base/sort.h"
#include "tools/common/names.h"
#include "tools/common/tasks.h"
#include "tools/picks/picks.h"
#include "tools/reconstruct/prediction.h"
#include "volume/alignment/motion.h"
#include "volume/alignment/radial.h"
#include "volume/correlation.h"
#include "volume/cube.h"
#include "volume/filter.h"
#include "volume/map_file.h"
#include "volume/mask.h"

/* A map is the sum of the first two. */
enum { ROUND, FEATURES, PART_COUNT, IMAGE = PART_COUNT, TERM_COUNT };

/* The inner products of the terms' transforms, over one shell. */
typedef struct {
    double of[TERM_COUNT][TERM_COUNT];
} products;

typedef struct {
    firn_views views;
    firn_map_grid grid;
    firn_vector centre_px;
    double features_angstrom;
    float *maps[2][PART_COUNT];
    firn_projector *projectors[2][PART_COUNT];
    int count, shell_count;
    int64_t ids[FIRN_MATCH_SAMPLE];
    products *sums;         /* [particle][shell] */
    double *pixels, *noise; /* [shell] */
    firn_complex **spectra; /* [thread][term] */
} study;

/* ---- Maps ---- */

static firn_status read_half(const char *root, int half, double diameter_angstrom, study *s,
                             firn_error *err)
{
    const double pixels_across = 64; /* finer detail adds little to one particle's match */
    char *path = NULL;
    firn_mrc file = {0};
    float **parts = s->maps[half];
    FIRN_TRY(firn_pool_format(&s->views.pool, &path, err, "%s_half%d_class001_unfil.mrc", root,
                              half + 1));
    FIRN_TRY(firn_mrc_read_map(path, false, &file, err));
    double extent = file.nx * file.pixel_angstrom;
    int box_px = (int)fmin(file.nx, 2 * ceil(pixels_across * extent / diameter_angstrom / 2));
    s->grid = (firn_map_grid){box_px, extent / box_px};
    firn_status status = firn_map_resample(
        file.values, (firn_map_grid){file.nx, file.pixel_angstrom}, s->grid, &parts[ROUND], err);
    firn_mrc_free(&file);
    FIRN_TRY(status);

    const float edge_px = 2;
    float radius_px = (float)(diameter_angstrom / (2 * s->grid.pixel_angstrom));
    FIRN_TRY(firn_mask_keep_sphere(box_px, 3, radius_px, edge_px, parts[ROUND], err));
    FIRN_TRY(FIRN_ALLOCATE(parts[FEATURES], firn_cube(box_px), err));
    if (half == 0) { /* a map without symmetry need not lie in the middle */
        double gyration_px = 0;
        s->centre_px = firn_map_centre_of_mass(parts[ROUND], box_px, &gyration_px);
        FIRN_TRY(firn_map_find_roundest(parts[ROUND], box_px, radius_px, parts[FEATURES],
                                        &s->centre_px, err));
    }
    FIRN_TRY(firn_map_features(parts[ROUND], box_px, s->centre_px, box_px, parts[FEATURES], err));
    for (int64_t i = 0; i < firn_cube(box_px); i++)
        parts[ROUND][i] -= parts[FEATURES][i];
    return FIRN_OK;
}

/* A half map's own FSC is the filter that brings it closest to the truth. */
static firn_status filter_features(study *s, firn_error *err)
{
    const float *const features[] = {s->maps[0][FEATURES], s->maps[1][FEATURES]};
    int box_px = s->grid.box_px;
    double *fsc = NULL;
    firn_correlator *correlator = NULL;
    firn_filter filter = {0};
    FIRN_TRY(FIRN_TAKE(&s->views.pool, fsc, box_px / 2 + 1, err));
    firn_status status = firn_correlator_create(box_px, &correlator, err);
    if (status == FIRN_OK)
        status = firn_correlate_maps(correlator, features, NULL, box_px / 2, fsc, err);
    int last = 3; /* coarser shells have few features */
    while (last < box_px / 2 && fsc[last + 1] >= 0.143)
        last++;
    s->features_angstrom = box_px * s->grid.pixel_angstrom / last;
    if (status == FIRN_OK)
        status = firn_filter_start(box_px, 3, &filter, err);
    for (int i = 0; status == FIRN_OK && i < filter.count; i++) {
        long shell = lround(sqrt(i));
        filter.gains[i] = shell <= box_px / 2 ? (float)fmax(0, fsc[shell]) : 0;
    }
    for (int half = 0; status == FIRN_OK && half < 2; half++)
        status = firn_filter_map(&filter, s->maps[half][FEATURES], err);
    firn_filter_release(&filter);
    firn_correlator_free(correlator);
    return status;
}

/* ---- Particles ---- */

/* Those of the commonest geometry, whose noise has one scale. */
static void draw_sample(study *s)
{
    const firn_particles *particles = s->views.particles;
    int largest = 0;
    for (int g = 1; g < particles->optics_count; g++)
        largest = particles->optics_sizes[g] > particles->optics_sizes[largest] ? g : largest;
    int geometry = particles->geometry_of_optics[largest];
    int64_t count = 0, index = 0;
    for (int64_t id = 0; id < particles->count; id++)
        count += firn_view_geometry(&s->views, id) == geometry;
    for (int64_t id = 0; id < particles->count; id++)
        if (firn_view_geometry(&s->views, id) == geometry &&
            firn_sample_holds(index++, count, FIRN_MATCH_SAMPLE))
            s->ids[s->count++] = id;
}

static firn_status multiply(void *context, int64_t index, int thread, firn_error *err)
{
    const study *s = context;
    const firn_views *views = &s->views;
    const firn_particles *particles = views->particles;
    firn_thread_scratch *scratch = &views->scratch[thread];
    firn_complex *const *spectra = s->spectra + (int64_t)thread * TERM_COUNT;
    int64_t id = s->ids[index];
    firn_prediction how = {.scale = 1,
                           .squared_ctf =
                               particles->optics[particles->optics_group[id]].premultiplied,
                           .aberrated = true};
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(firn_images_read(views->images, id, true, scratch->image, err));
    firn_fft_forward(firn_view_fft(views, id), scratch->image, spectra[IMAGE]);
    for (int part = 0; part < PART_COUNT; part++) {
        firn_predict(views, scratch, s->projectors[particles->half[id] == 1][part], id, how);
        firn_fft_forward(firn_view_fft(views, id), scratch->other_image, spectra[part]);
    }

    int box_px = firn_particle_geometry(particles, id)->box_px, reach = s->shell_count - 1;
    for (int y = -reach; y <= reach; y++)
        for (int x = y <= 0; x <= reach; x++) {
            long shell = lround(sqrt(x * x + y * y));
            if (shell > reach)
                break;
            int at = (y + box_px) % box_px * (box_px / 2 + 1) + x;
            products *sum = &s->sums[index * s->shell_count + shell];
            for (int a = 0; a < TERM_COUNT; a++)
                for (int b = 0; b < TERM_COUNT; b++)
                    sum->of[a][b] += (double)spectra[a][at].re * spectra[b][at].re +
                                     (double)spectra[a][at].im * spectra[b][at].im;
            if (index == 0)
                s->pixels[shell]++;
        }
    return FIRN_OK;
}

static double map_with_image(const products *p)
{
    return p->of[ROUND][IMAGE] + p->of[FEATURES][IMAGE];
}

static double map_with_map(const products *p)
{
    return p->of[ROUND][ROUND] + 2 * p->of[ROUND][FEATURES] + p->of[FEATURES][FEATURES];
}

/* The variance of a real or an imaginary part, in what the map leaves unexplained. */
static void measure_noise(study *s)
{
    for (int j = 1; j < s->shell_count; j++) {
        double image = 0, cross = 0, map = 0;
        for (int i = 0; i < s->count; i++) {
            const products *p = &s->sums[i * s->shell_count + j];
            image += p->of[IMAGE][IMAGE];
            cross += map_with_image(p);
            map += map_with_map(p);
        }
        s->noise[j] = (image - (map > 0 ? cross * cross / map : 0)) / (2 * s->count * s->pixels[j]);
    }
}

static products whiten(const study *s, int index)
{
    products sum = {0};
    for (int j = 1; j < s->shell_count; j++)
        for (int a = 0; s->noise[j] > 0 && a < TERM_COUNT; a++)
            for (int b = 0; b < TERM_COUNT; b++)
                sum.of[a][b] += s->sums[index * s->shell_count + j].of[a][b] / s->noise[j];
    return sum;
}

static double deviations(double product, double power)
{
    return power > 0 ? product / sqrt(power) : 0;
}

static void summarise(const study *s, firn_match *out)
{
    double features[FIRN_MATCH_SAMPLE];
    for (int i = 0; i < s->count; i++) {
        products p = whiten(s, i);
        double share = p.of[ROUND][ROUND] > 0 ? p.of[ROUND][FEATURES] / p.of[ROUND][ROUND] : 0;
        out->sample[i] = deviations(map_with_image(&p), map_with_map(&p));
        features[i] = deviations(p.of[FEATURES][IMAGE] - share * p.of[ROUND][IMAGE],
                                 p.of[FEATURES][FEATURES] - share * p.of[ROUND][FEATURES]);
    }
    firn_sort_reals(out->sample, s->count);
    firn_sort_reals(features, s->count);
    out->count = s->count;
    out->features_angstrom = s->features_angstrom;
    out->whole = out->sample[3 * s->count / 4];
    out->features = features[3 * s->count / 4];
}

static firn_status open_particles(const char *root, study *s, firn_error *err)
{
    firn_views *views = &s->views;
    firn_particles_options options = {.need_ctf = true, .trust_defocus = true, .keep_halves = true};
    char *path = NULL;
    FIRN_TRY(firn_pool_format(&views->pool, &path, err, "%s_data.star", root));
    FIRN_TRY(firn_particles_load(path, &options, &views->particles, err));
    FIRN_TRY(firn_particles_check_halves(views->particles, err));
    views->allow_opposite_contrast = true;
    FIRN_TRY(firn_views_open_images(views, NULL, false, err));
    firn_ctf_mode ctf = {.enabled = true, .phase_flipped = views->particles->phase_flipped};
    FIRN_TRY(firn_views_aim(
        views, firn_padded_shape_for(s->grid.box_px, s->grid.pixel_angstrom, 2, 0), ctf, err));
    draw_sample(s);

    const firn_geometry *geometry = firn_particle_geometry(views->particles, s->ids[0]);
    int64_t box_px = geometry->box_px, spectrum_count = (int64_t)omp_get_max_threads() * TERM_COUNT;
    s->shell_count = (int)(box_px * fmin(1, geometry->pixel_angstrom / s->grid.pixel_angstrom) / 2);
    FIRN_TRY(FIRN_TAKE(&views->pool, s->sums, (int64_t)s->count * s->shell_count, err));
    FIRN_TRY(FIRN_TAKE(&views->pool, s->pixels, s->shell_count, err));
    FIRN_TRY(FIRN_TAKE(&views->pool, s->noise, s->shell_count, err));
    FIRN_TRY(FIRN_TAKE(&views->pool, s->spectra, spectrum_count, err));
    for (int64_t i = 0; i < spectrum_count; i++)
        FIRN_TRY(FIRN_TAKE(&views->pool, s->spectra[i], box_px * (box_px / 2 + 1), err));
    return FIRN_OK;
}

static firn_status measure(const char *root, double diameter_angstrom, study *s, firn_error *err)
{
    for (int half = 0; half < 2; half++)
        FIRN_TRY(read_half(root, half, diameter_angstrom, s, err));
    FIRN_TRY(filter_features(s, err));
    FIRN_TRY(open_particles(root, s, err));
    for (int half = 0; half < 2; half++)
        for (int part = 0; part < PART_COUNT; part++)
            FIRN_TRY(firn_projector_create(s->maps[half][part], s->views.shape,
                                           &s->projectors[half][part], err));
    FIRN_TRY(firn_tasks_run(s->count, omp_get_max_threads(), multiply, s, err));
    measure_noise(s);
    return FIRN_OK;
}

firn_status firn_match_measure(const char *root, double diameter_angstrom, firn_match *out,
                               firn_error *err)
{
    study s = {0};
    firn_status status = measure(root, diameter_angstrom, &s, err);
    if (status == FIRN_OK)
        summarise(&s, out);
    for (int half = 0; half < 2; half++)
        for (int part = 0; part < PART_COUNT; part++) {
            free(s.maps[half][part]);
            firn_projector_free(s.projectors[half][part]);
        }
    firn_views_close(&s.views);
    return status;
}
