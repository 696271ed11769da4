#include "tools/reconstruct/views.h"

#include <omp.h>

#include "base/file.h"
#include "base/log.h"
#include "geometry/rotation.h"
#include "io/stack.h"

static firn_status open_images(firn_views *views, firn_error *err)
{
    firn_images_options uncached = {.thread_count = omp_get_max_threads(),
                                    .keep_grey_scale = views->keep_grey_scale};
    if (!views->allow_opposite_contrast && !views->contrast)
        FIRN_TRY(FIRN_TAKE(&views->pool, views->contrast, views->particles->stack_count, err));
    return firn_images_open(views->particles, &uncached, &views->images, err);
}

firn_status firn_views_open_images(firn_views *views, const char *skipped_path, bool reports,
                                   firn_error *err)
{
    FIRN_TRY(open_images(views, err));
    if (!skipped_path)
        return FIRN_OK;
    bool *unusable = NULL;
    FIRN_TRY(FIRN_TAKE(&views->pool, unusable, views->particles->count, err));
    int64_t count = 0;
    firn_error report;
    FIRN_TRY(firn_views_guard(views, skipped_path, NULL, 0, err));
    FIRN_TRY(firn_images_find_unusable(views->images, unusable, &count, &report, err));
    if (count == 0)
        return FIRN_OK;
    firn_log_warning("%s", report.message);
    firn_images_close(views->images);
    views->images = NULL;
    FIRN_TRY(firn_particles_drop(views->particles, unusable, reports ? skipped_path : NULL, err));
    firn_log_warning("those images are skipped, and their rows are listed in '%s'", skipped_path);
    return open_images(views, err);
}

static firn_status make_plane(const firn_views *views, const firn_geometry *geometry,
                              firn_plane **out, firn_error *err)
{
    if (!views->unmagnified_slices)
        return firn_padded_plane(views->shape, geometry, out, err);
    firn_geometry plain = {geometry->box_px, geometry->pixel_angstrom, {{1, 0}, {0, 1}}};
    FIRN_TRY(firn_padded_plane(views->shape, &plain, out, err));
    const double(*m)[2] = geometry->magnification;
    for (int i = 0; i < (*out)->count; i++) {
        double sx = (*out)->sx[i], sy = (*out)->sy[i];
        (*out)->sx[i] = (float)(m[0][0] * sx + m[0][1] * sy);
        (*out)->sy[i] = (float)(m[1][0] * sx + m[1][1] * sy);
    }
    return FIRN_OK;
}

static firn_status aim_group(firn_views *views, int g, firn_error *err)
{
    const firn_particles *particles = views->particles;
    const firn_optics_group *optics = &particles->optics[g];
    firn_plane **plane = &views->planes[particles->geometry_of_optics[g]];
    if (!*plane)
        FIRN_TRY(make_plane(views, &optics->geometry, plane, err));
    FIRN_TRY(firn_fft_plan_real(optics->geometry.box_px, 2,
                                &views->ffts[particles->geometry_of_optics[g]], err));
    if (optics->geometry.box_px > views->largest_box_px)
        views->largest_box_px = optics->geometry.box_px;
    FIRN_TRY(firn_optics_tables_create(particles->optics, particles->optics_count, g,
                                       &views->tables[g], err));
    views->groups[g] =
        (firn_group_optics){.even_aberration_rad = views->tables[g].even_aberration_rad,
                            .correction = views->tables[g].correction,
                            .premultiplied = optics->premultiplied};
    return FIRN_OK;
}

static firn_status make_scratch(firn_views *views, firn_error *err)
{
    int64_t box = views->largest_box_px, coefficients = box * (box / 2 + 1) + FIRN_TILE;
    FIRN_TRY(FIRN_TAKE(&views->pool, views->scratch, omp_get_max_threads(), err));
    for (firn_thread_scratch *s = views->scratch; s < views->scratch + omp_get_max_threads(); s++) {
        FIRN_TRY(FIRN_TAKE(&views->pool, s->image, box * box, err));
        FIRN_TRY(FIRN_TAKE(&views->pool, s->other_image, box * box, err));
        FIRN_TRY(FIRN_TAKE(&views->pool, s->spectrum, coefficients, err));
        FIRN_TRY(FIRN_TAKE(&views->pool, s->other_spectrum, coefficients, err));
    }
    return FIRN_OK;
}

firn_status firn_views_aim(firn_views *views, firn_padded_shape shape, firn_ctf_mode ctf_mode,
                           firn_error *err)
{
    const firn_particles *particles = views->particles;
    views->shape = shape;
    views->ctf_mode = ctf_mode;
    views->ctf_mode.enabled &= particles->has_ctf;
    views->ctf_mode.phase_flipped |= particles->phase_flipped;
    FIRN_TRY(firn_kernels_choose(getenv("FIRN_CPU_KERNELS"), &views->kernels, err));
    FIRN_TRY(FIRN_TAKE(&views->pool, views->planes, particles->geometry_count, err));
    FIRN_TRY(FIRN_TAKE(&views->pool, views->ffts, particles->geometry_count, err));
    FIRN_TRY(FIRN_TAKE(&views->pool, views->tables, particles->optics_count, err));
    FIRN_TRY(FIRN_TAKE(&views->pool, views->groups, particles->optics_count, err));
    for (int g = 0; g < particles->optics_count; g++)
        if (particles->optics_sizes[g] > 0)
            FIRN_TRY(aim_group(views, g, err));
    return make_scratch(views, err);
}

void firn_views_close(firn_views *views)
{
    for (int g = 0; views->ffts && g < views->particles->geometry_count; g++) {
        firn_plane_free(views->planes[g]);
        firn_fft_release(&views->ffts[g]);
    }
    for (int g = 0; views->tables && g < views->particles->optics_count; g++)
        firn_optics_tables_free(&views->tables[g]);
    firn_pool_release(&views->pool);
    firn_images_close(views->images);
    firn_particles_free(views->particles);
    *views = (firn_views){0};
}

static firn_status keep_apart(const char *output, const char *input, firn_error *err)
{
    if (input && firn_file_is_same(output, input))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the output '%s' would replace the input '%s'; give another --o", output,
                         input);
    return FIRN_OK;
}

firn_status firn_views_guard(const firn_views *views, const char *output, const char *const *inputs,
                             int count, firn_error *err)
{
    const firn_particles *particles = views->particles;
    if (!firn_file_exists(output))
        return FIRN_OK;
    for (int i = 0; i < count; i++)
        FIRN_TRY(keep_apart(output, inputs[i], err));
    firn_status status = particles ? keep_apart(output, particles->path, err) : FIRN_OK;
    for (int s = 0; particles && s < particles->stack_count && status == FIRN_OK; s++) {
        char *path = NULL;
        bool beside_star = false;
        if (firn_locate_file(particles->stack_names[s], particles->path, &path, &beside_star,
                             err) == FIRN_OK)
            status = keep_apart(output, path, err);
        free(path);
    }
    return status;
}

firn_padded_shape firn_padded_shape_for(int box_px, double pixel_angstrom, int padding,
                                        double limit_angstrom)
{
    int radius = box_px / 2;
    if (limit_angstrom > 0)
        radius = (int)fmin(radius, ceil(box_px * pixel_angstrom / limit_angstrom));
    return (firn_padded_shape){box_px, pixel_angstrom, padding, 2 * radius};
}

const firn_geometry *firn_views_first_geometry(const firn_views *views)
{
    int g = 0;
    while (views->particles->optics_sizes[g] == 0)
        g++;
    return &views->particles->optics[g].geometry;
}

firn_imaging firn_views_imaging(const firn_views *views, int geometry)
{
    return (firn_imaging){.plane = views->planes[geometry],
                          .class_count = 1,
                          .group_count = views->particles->optics_count,
                          .groups = views->groups,
                          .ctf_mode = views->ctf_mode};
}

firn_matrix firn_view_orientation(const firn_views *views, int64_t id)
{
    const firn_particles *p = views->particles;
    return firn_euler_to_matrix((firn_euler){p->rot_deg[id], p->tilt_deg[id], p->psi_deg[id]});
}

firn_shift firn_view_origin_px(const firn_views *views, int64_t id)
{
    const firn_particles *p = views->particles;
    double pixel_angstrom = firn_particle_geometry(p, id)->pixel_angstrom;
    return (firn_shift){(float)(p->origin_x_angstrom[id] / pixel_angstrom),
                        (float)(p->origin_y_angstrom[id] / pixel_angstrom)};
}
