#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/pipeline.h"
#include "base/progress.h"
#include "tools/postprocess/steps.h"
#include "volume/correlation.h"
#include "volume/sphere.h"

/* A sphere's masked, randomised and corrected FSC. */
enum { CURVES_PER_SPHERE = 3 };

typedef struct {
    firn_post_job *job;
    int box, shell_count, first_random_shell;
    int spacing_px, radius_px, edge_px;
    int64_t count;
    firn_sphere_centre *centres;
    double *unmasked;
    double *curves; /* [sphere][curve][shell] */
    float *randomised[2];
    firn_sphere *sphere;
    double *section; /* for sums over the ranks */
    float *sum;      /* of the filtered maps times their masks */
} survey;

static firn_fsc_curves curves_of(const survey *s, int64_t sphere)
{
    double *first = s->curves + sphere * CURVES_PER_SPHERE * s->shell_count;
    return (firn_fsc_curves){s->unmasked, first, first + s->shell_count,
                             first + 2 * (size_t)s->shell_count};
}

static double resolution_of(const survey *s, int64_t sphere)
{
    int shell = firn_curve_last_shell(s->box, curves_of(s, sphere).corrected);
    return fmin(firn_shell_angstrom(s->job->grid, shell), s->job->settings->local.coarsest);
}

/* The grid starts at the corner of the box. Without room for them, only counts the centres. */
static int64_t list_centres(const survey *s, firn_sphere_centre *centres)
{
    int first = -(s->box / 2), end = s->box + first, reach = s->box / 2 - s->radius_px;
    int64_t count = 0;
    for (int x = first; x < end; x += s->spacing_px) {
        for (int y = first; y < end; y += s->spacing_px) {
            for (int z = first; z < end; z += s->spacing_px) {
                if (reach <= 0 || x * x + y * y + z * z >= reach * reach)
                    continue;
                if (centres)
                    centres[count] = (firn_sphere_centre){x, y, z};
                count++;
            }
        }
    }
    return count;
}

static int to_pixels(const survey *s, double angstrom)
{
    return (int)fmin(angstrom / s->job->grid.pixel_angstrom + 0.5, FIRN_LARGEST_BOX);
}

static firn_status place_spheres(survey *s, firn_error *err)
{
    const firn_local_settings *local = &s->job->settings->local;
    s->spacing_px = to_pixels(s, local->spacing);
    s->radius_px = to_pixels(s, local->radius < 0 ? local->spacing / 2 : local->radius);
    s->edge_px = to_pixels(s, local->edge < 0 ? local->spacing : local->edge);
    if (s->spacing_px == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "--locres_sampling %g is below half a pixel of %g A",
                         local->spacing, s->job->grid.pixel_angstrom);
    s->count = list_centres(s, NULL);
    if (s->count == 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "no sphere of radius %d on a grid of %d pixels fits box %d; lower "
                         "--locres_sampling or --locres_maskrad",
                         s->radius_px, s->spacing_px, s->box);
    firn_pool *pool = &s->job->pool;
    FIRN_TRY(FIRN_TAKE(pool, s->centres, s->count, err));
    FIRN_TRY(FIRN_TAKE(pool, s->curves, s->count * CURVES_PER_SPHERE * s->shell_count, err));
    FIRN_TRY(FIRN_TAKE(pool, s->unmasked, s->shell_count, err));
    FIRN_TRY(FIRN_TAKE(pool, s->section, (int64_t)s->box * s->box, err));
    list_centres(s, s->centres);
    firn_log_line(" Local resolution in %lld spheres, %d pixels apart, of radius %d and edge %d",
                  (long long)s->count, s->spacing_px, s->radius_px, s->edge_px);
    return FIRN_OK;
}

static firn_status correlate_whole(const survey *s, firn_error *err)
{
    const float *const halves[2] = {s->job->halves[0], s->job->halves[1]};
    firn_correlator *correlator = NULL;
    FIRN_TRY(firn_correlator_create(s->box, &correlator, err));
    firn_status status = firn_correlate_maps(correlator, halves, NULL, s->box, s->unmasked, err);
    firn_correlator_free(correlator);
    FIRN_TRY(status);
    return firn_post_check_halves(s->job, s->unmasked, err);
}

static firn_status prepare(survey *s, bool leads, firn_error *err)
{
    firn_post_job *job = s->job;
    double b_angstrom2 = job->settings->b_angstrom2;
    firn_filter_bfactor(&job->filter, b_angstrom2, job->grid.pixel_angstrom);
    FIRN_TRY(firn_post_check_filter(job, b_angstrom2, err));
    FIRN_TRY(place_spheres(s, err));
    FIRN_TRY(firn_post_random_shell(job, "locres_randomize_at", job->settings->local.randomise_from,
                                    &s->first_random_shell, err));
    FIRN_TRY(firn_post_randomise_phases(job, s->first_random_shell, s->randomised, err));
    if (leads)
        FIRN_TRY(correlate_whole(s, err));
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(firn_sphere_create(s->box, s->radius_px, s->edge_px, &s->sphere, err));
    FIRN_TRY(firn_post_mean(job, &s->sum, err));
    FIRN_TRY(firn_sphere_set_source(s->sphere, s->sum, &job->filter, err));
    memset(s->sum, 0, (size_t)firn_cube(s->box) * sizeof *s->sum);
    return firn_post_end_stage(job, "prepare", err);
}

static firn_status visit(survey *s, int64_t sphere, firn_error *err)
{
    const firn_post_job *job = s->job;
    const float *const maps[4] = {job->halves[0], job->halves[1], s->randomised[0],
                                  s->randomised[1]};
    firn_fsc_curves curves = curves_of(s, sphere);
    firn_sphere_correlate(s->sphere, s->centres[sphere], maps,
                          (double *const[2]){curves.masked, curves.randomised});
    firn_curves_correct(s->box, s->first_random_shell, &curves);

    firn_filter weights;
    FIRN_TRY(firn_filter_start(s->box, 3, &weights, err));
    firn_curve_weigh(curves.corrected, &weights);
    int shell = firn_nearest_shell(s->box, job->grid.pixel_angstrom, resolution_of(s, sphere));
    firn_filter_lowpass(&weights, shell, job->settings->edge_shells);
    firn_status status =
        firn_sphere_add_filtered(s->sphere, s->centres[sphere], &weights, s->sum, err);
    firn_filter_release(&weights);
    FIRN_TRY(status);
    return firn_pipeline_check_stop(err);
}

static firn_status visit_share(survey *s, const firn_team *team, firn_error *err)
{
    firn_progress progress;
    firn_progress_start(&progress, "Local resolution", s->count);
    for (int64_t sphere = team->rank; sphere < s->count; sphere += team->size) {
        FIRN_TRY(visit(s, sphere, err));
        firn_progress_set(&progress,
                          sphere + team->size < s->count ? sphere + team->size : s->count);
    }
    firn_progress_finish(&progress);
    return FIRN_OK;
}

/* Collective. Each rank's curves are zero for the spheres of the others. */
static void gather(const survey *s, firn_team *team)
{
    size_t size = (size_t)s->box * s->box;
    team->sum(team, s->curves, (size_t)s->count * CURVES_PER_SPHERE * s->shell_count);
    for (float *section = s->sum; section < s->sum + size * s->box; section += size) {
        for (size_t i = 0; i < size; i++)
            s->section[i] = section[i];
        team->sum(team, s->section, size);
        for (size_t i = 0; i < size; i++)
            section[i] = (float)s->section[i];
    }
}

/* Hands the job its two maps. The randomised halves serve as room for the sums of the masks. */
static void blend(survey *s)
{
    int64_t voxels = firn_cube(s->box);
    float *masks = s->randomised[0], *frequencies = s->randomised[1];
    memset(masks, 0, (size_t)voxels * sizeof *masks);
    memset(frequencies, 0, (size_t)voxels * sizeof *frequencies);
    for (int64_t sphere = 0; sphere < s->count; sphere++) {
        firn_sphere_centre centre = s->centres[sphere];
        firn_sphere_add(s->sphere, centre, 1, masks);
        firn_sphere_add(s->sphere, centre, (float)(1 / resolution_of(s, sphere)), frequencies);
    }
#pragma omp parallel for
    for (int64_t i = 0; i < voxels; i++) {
        s->sum[i] = masks[i] > 0 ? s->sum[i] / masks[i] : 0;
        masks[i] = masks[i] > 0 ? masks[i] / frequencies[i] : 0;
    }
    s->job->map = s->sum;
    s->job->local_resolution = masks;
    s->sum = s->randomised[0] = NULL;
}

static firn_status write_curves(const survey *s, firn_error *err)
{
    firn_star *star = NULL;
    firn_status status = firn_post_start_star(s->job, &star, err);
    for (int64_t sphere = 0; status == FIRN_OK && sphere < s->count; sphere++) {
        firn_sphere_centre c = s->centres[sphere];
        firn_fsc_curves curves = curves_of(s, sphere);
        char name[48];
        snprintf(name, sizeof name, "fsc_%05d_%05d_%05d", c.x, c.y, c.z);
        firn_curves_add_block(&curves, s->job->grid, (const double[2]){0}, name, star);
        firn_star_add_comment(star, "kk= %d ii= %d jj= %d local resolution= %g", c.x, c.y, c.z,
                              resolution_of(s, sphere));
    }
    if (status == FIRN_OK)
        status = firn_star_write(star, s->job->paths[FIRN_POST_LOCAL_CURVES], err);
    firn_star_free(star);
    return status;
}

/* Collective. A rank that has failed never goes on, which static analysis cannot see in agree. */
static firn_status agree(firn_team *team, const char *stage, firn_status status, firn_error *err)
{
    FIRN_TRY(team->agree(team, stage, status, err));
    return status;
}

static firn_status run(survey *s, firn_team *team, firn_error *err)
{
    firn_post_job *job = s->job;
    bool leads = firn_team_leads(team);
    FIRN_TRY(agree(team, "preparing the half maps", prepare(s, leads, err), err));
    team->enter(team, "correlating within spheres");
    FIRN_TRY(agree(team, "correlating within spheres", visit_share(s, team, err), err));
    if (team->size > 1)
        gather(s, team);
    if (!leads)
        return FIRN_OK;
    blend(s);
    FIRN_TRY(firn_post_end_stage(job, "spheres", err));
    FIRN_TRY(firn_post_write_auto_mask(job, err));
    FIRN_TRY(firn_post_write_map(job, FIRN_POST_LOCAL_RESOLUTION, job->local_resolution, err));
    FIRN_TRY(firn_post_write_map(job, FIRN_POST_LOCAL_MAP, job->map, err));
    FIRN_TRY(write_curves(s, err));
    FIRN_TRY(firn_post_write_histogram(job, err));
    return firn_post_end_stage(job, "write", err);
}

firn_status firn_post_local(firn_post_job *job, firn_team *team, firn_error *err)
{
    survey s = {.job = job, .box = job->grid.box_px, .shell_count = job->grid.box_px / 2 + 1};
    firn_status status = run(&s, team, err);
    firn_sphere_free(s.sphere);
    free(s.randomised[0]);
    free(s.randomised[1]);
    free(s.sum);
    return status;
}
