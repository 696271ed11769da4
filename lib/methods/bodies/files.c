#include "methods/bodies/files.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/file.h"
#include "io/stack.h"
#include "volume/centre.h"

#define POSE_BLOCK "images_body_"

/* A body with narrower priors cannot move. */
#define LEAST_SIGMA 0.001

/* ---- The body file ---- */

static firn_status read_sigma(const firn_table *table, const char *label, int row, double *sigma,
                              firn_error *err)
{
    *sigma = firn_table_reals(table, label)[row];
    return *sigma >= 0 ? FIRN_OK
                       : firn_fail(err, FIRN_BAD_INPUT, "%s is %g, but a width cannot be negative",
                                   label, *sigma);
}

static firn_status read_priors(const firn_table *table, int row, double pixel_angstrom,
                               firn_body *body, firn_error *err)
{
    bool one_angle = firn_table_has(table, "rlnBodySigmaAngles");
    bool in_angstrom = firn_table_has(table, "rlnBodySigmaOffsetAngst");
    const char *tilt = one_angle ? "rlnBodySigmaAngles" : "rlnBodySigmaTilt";
    const char *psi = one_angle ? tilt : "rlnBodySigmaPsi";
    const char *offset = in_angstrom ? "rlnBodySigmaOffsetAngst" : "rlnBodySigmaOffset";
    if (!firn_table_has(table, tilt) || !firn_table_has(table, psi))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the column rlnBodySigmaAngles is missing: it says by about how many "
                         "degrees a body turns");
    if (!firn_table_has(table, offset))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the column rlnBodySigmaOffsetAngst is missing: it says by about how many "
                         "Angstroms a body moves");
    FIRN_TRY(read_sigma(table, tilt, row, &body->sigma_tilt_deg, err));
    FIRN_TRY(read_sigma(table, psi, row, &body->sigma_psi_deg, err));
    FIRN_TRY(read_sigma(table, offset, row, &body->sigma_offset_angstrom, err));
    body->sigma_offset_angstrom *= in_angstrom ? 1 : pixel_angstrom;
    body->fixed = body->sigma_tilt_deg < LEAST_SIGMA && body->sigma_psi_deg < LEAST_SIGMA &&
                  body->sigma_offset_angstrom < LEAST_SIGMA;
    return FIRN_OK;
}

static firn_status read_body(const char *path, const firn_table *table, int row,
                             firn_mask_target target, firn_body *body, firn_error *err)
{
    const char *const *references = firn_table_texts(table, "rlnBodyReferenceName");
    bool beside = false;
    FIRN_TRY(read_priors(table, row, target.grid.pixel_angstrom, body, err));
    if (references && *references[row] && strcmp(references[row], "None") != 0)
        FIRN_TRY(firn_locate_file(references[row], path, &body->reference_path, &beside, err));
    FIRN_TRY(firn_locate_file(firn_table_texts(table, "rlnBodyMaskName")[row], path,
                              &body->mask_path, &beside, err));
    FIRN_TRY(firn_mask_read(body->mask_path, target, &body->mask, NULL, err));
    int box = target.grid.box_px;
    firn_vector centre = firn_centre_of_mass(body->mask, box, box, box);
    body->centre_px = (firn_vector){round(centre.x), round(centre.y), round(centre.z)};
    for (int64_t i = 0; i < firn_map_value_count(box, false); i++)
        if (body->mask[i] > 0)
            return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT, "the mask '%s' is empty", body->mask_path);
}

static firn_status find_axes(const firn_table *table, int row, firn_bodies *bodies, firn_error *err)
{
    const int64_t *others = firn_table_integers(table, "rlnBodyRotateRelativeTo");
    const double *x = firn_table_reals(table, "rlnBodyRotateDirectionX");
    const double *y = firn_table_reals(table, "rlnBodyRotateDirectionY");
    const double *z = firn_table_reals(table, "rlnBodyRotateDirectionZ");
    int64_t other = others ? others[row] : 0;
    firn_vector outward = bodies->items[row].centre_px;
    if (other > bodies->count || other == row + 1)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "rlnBodyRotateRelativeTo is %" PRId64
                         ", but must be the number of another of the %d bodies",
                         other, bodies->count);
    if (other >= 1) {
        firn_vector from = bodies->items[other - 1].centre_px;
        outward = (firn_vector){outward.x - from.x, outward.y - from.y, outward.z - from.z};
    } else if (x && y && z) {
        outward = (firn_vector){-x[row], -y[row], -z[row]};
    } else if (x || y || z) {
        return firn_fail(err, FIRN_BAD_INPUT, "rlnBodyRotateDirectionX, Y and Z come together");
    }
    bodies->items[row].axes = firn_body_axes(outward);
    return FIRN_OK;
}

static firn_status read_rows(const char *path, const firn_star *star, firn_mask_target target,
                             firn_bodies *bodies, firn_error *err)
{
    const firn_table *table = NULL;
    for (int i = firn_star_block_count(star) - 1; i >= 0; i--)
        if (firn_table_has(firn_star_block(star, i), "rlnBodyMaskName"))
            table = firn_star_block(star, i);
    if (!table)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' is no body file: it has no column rlnBodyMaskName", path);
    int64_t count = firn_table_row_count(table);
    if (count < 2 || count > FIRN_MOST_BODIES)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' must list 2 to %d bodies, but has %" PRId64,
                         path, FIRN_MOST_BODIES, count);
    FIRN_TRY(FIRN_ALLOCATE(bodies->items, count, err));
    bodies->count = (int)count;
    bodies->grid = target.grid;
    for (int b = 0; b < bodies->count; b++)
        FIRN_TRY_IN(read_body(path, table, b, target, &bodies->items[b], err), err,
                    "'%s' line %" PRId64, path, firn_table_line(table, b));
    for (int b = 0; b < bodies->count; b++)
        FIRN_TRY_IN(find_axes(table, b, bodies, err), err, "'%s' line %" PRId64, path,
                    firn_table_line(table, b));
    return FIRN_OK;
}

firn_status firn_bodies_read(const char *path, firn_mask_target target, firn_bodies *bodies,
                             firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(firn_star_read(path, &star, err));
    firn_status status = read_rows(path, star, target, bodies, err);
    firn_star_free(star);
    return status;
}

firn_status firn_bodies_check_count(const firn_bodies *bodies, const char *path, int64_t count,
                                    const char *model_path, firn_error *err)
{
    if (bodies->count == count)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT, "'%s' lists %d bodies, but '%s' has %" PRId64, path,
                     bodies->count, model_path, count);
}

void firn_bodies_release(firn_bodies *bodies)
{
    for (int b = 0; b < bodies->count; b++) {
        free(bodies->items[b].mask_path);
        free(bodies->items[b].reference_path);
        free(bodies->items[b].mask);
    }
    free(bodies->items);
    *bodies = (firn_bodies){0};
}

firn_status firn_bodies_write_masks(const firn_bodies *bodies, const char *root,
                                    firn_map_origin origin, firn_error *err)
{
    firn_status status = FIRN_OK;
    for (int b = 0; b < bodies->count && status == FIRN_OK; b++) {
        char *path = NULL;
        FIRN_TRY(firn_format(&path, err, "%s_body%03d_mask.mrc", root, b + 1));
        for (int other = 0; other < bodies->count; other++)
            if (firn_file_is_same(path, bodies->items[other].mask_path))
                status =
                    firn_fail(err, FIRN_BAD_INPUT,
                              "--o %s would replace the input '%s'; give another --o", root, path);
        if (status == FIRN_OK)
            status = firn_mrc_write_map_at(path, bodies->items[b].mask, bodies->grid.box_px,
                                           bodies->grid.pixel_angstrom, origin, err);
        free(path);
    }
    return status;
}

/* ---- Poses ---- */

enum { ORIGIN_COUNT = 2, POSE_VALUE_COUNT = 5 };

static const struct {
    const char *label;
    size_t offset;
} pose_columns[POSE_VALUE_COUNT] = {
    {"rlnOriginXAngst", offsetof(firn_particle_pose, origin_x_angstrom)},
    {"rlnOriginYAngst", offsetof(firn_particle_pose, origin_y_angstrom)},
    {"rlnAngleRot", offsetof(firn_particle_pose, angles.rot_deg)},
    {"rlnAngleTilt", offsetof(firn_particle_pose, angles.tilt_deg)},
    {"rlnAnglePsi", offsetof(firn_particle_pose, angles.psi_deg)},
};

static firn_phrase pose_block(int index)
{
    firn_phrase name;
    snprintf(name.text, sizeof name.text, POSE_BLOCK "%d", index + 1);
    return name;
}

firn_status firn_poses_read(const firn_table *table, firn_particle_pose *poses, firn_error *err)
{
    for (int i = 0; i < POSE_VALUE_COUNT; i++) {
        const double *values = firn_table_reals(table, pose_columns[i].label), zero = 0;
        if (!values && i >= ORIGIN_COUNT)
            return firn_fail(err, FIRN_BAD_INPUT, "block data_%s lacks the column %s",
                             firn_table_name(table), pose_columns[i].label);
        for (int64_t row = 0; row < firn_table_row_count(table); row++)
            memcpy((char *)&poses[row] + pose_columns[i].offset, values ? &values[row] : &zero,
                   sizeof zero);
    }
    return FIRN_OK;
}

/* Only their order ties a body's rows to the particles. Its copy of their norm corrections shows
 * whether a program has changed that. */
static firn_status check_order(const firn_table *particles, const firn_table *body, firn_error *err)
{
    const double *own = firn_table_reals(particles, "rlnNormCorrection");
    const double *copies = firn_table_reals(body, "rlnNormCorrection");
    for (int64_t row = 0; own && copies && row < firn_table_row_count(body); row++)
        if (fabs(own[row] - copies[row]) > 1e-4)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "line %" PRId64 " of block data_%s has another rlnNormCorrection than "
                             "its particle, so the particles are no longer in the order of their "
                             "bodies' poses; give the file as the refinement wrote it",
                             firn_table_line(body, row), firn_table_name(body));
    return FIRN_OK;
}

firn_status firn_body_poses_read(const firn_star *star, const char *path, int body_count,
                                 const firn_table *particles, firn_particle_pose *poses,
                                 firn_error *err)
{
    int64_t particle_count = firn_table_row_count(particles);
    if (firn_star_find(star, pose_block(body_count).text))
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has poses for more than %d bodies", path,
                         body_count);
    for (int b = 0; b < body_count; b++) {
        const firn_table *table = firn_star_find(star, pose_block(b).text);
        if (!table)
            return firn_fail(
                err, FIRN_BAD_INPUT,
                "'%s' has no block data_%s; give the _data.star file of the multi-body "
                "refinement",
                path, pose_block(b).text);
        if (firn_table_row_count(table) != particle_count)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s': block data_%s has %" PRId64 " rows for %" PRId64
                             " particles, so its poses cannot be matched to them",
                             path, pose_block(b).text, firn_table_row_count(table), particle_count);
        FIRN_TRY_IN(check_order(particles, table, err), err, "'%s'", path);
        FIRN_TRY_IN(firn_poses_read(table, poses + b * particle_count, err), err, "'%s'", path);
    }
    return FIRN_OK;
}

static firn_status fill_block(const firn_particle_pose *poses, const double *norms,
                              firn_table *table, firn_error *err)
{
    int64_t count = firn_table_row_count(table);
    double *values = NULL;
    for (int i = 0; i < POSE_VALUE_COUNT; i++) {
        FIRN_TRY(firn_table_edit_reals(table, pose_columns[i].label, &values, err));
        for (int64_t row = 0; row < count; row++)
            memcpy(&values[row], (const char *)&poses[row] + pose_columns[i].offset,
                   sizeof *values);
    }
    FIRN_TRY(firn_table_edit_reals(table, "rlnNormCorrection", &values, err));
    memcpy(values, norms, (size_t)count * sizeof *values);
    return FIRN_OK;
}

firn_status firn_body_poses_write(const firn_particle_pose *poses, int body_count,
                                  const firn_table *particles, firn_star *star, firn_error *err)
{
    int64_t count = firn_table_row_count(particles);
    for (int b = 0; b < body_count; b++) {
        firn_table *table = firn_star_add_loop(star, pose_block(b).text, count);
        FIRN_TRY(firn_star_check(star, err));
        FIRN_TRY(fill_block(poses + b * count, firn_table_reals(particles, "rlnNormCorrection"),
                            table, err));
    }
    return FIRN_OK;
}

void firn_body_poses_remove(firn_star *star)
{
    for (int i = firn_star_block_count(star) - 1; i >= 0; i--)
        if (strncasecmp(firn_table_name(firn_star_block(star, i)), POSE_BLOCK,
                        strlen(POSE_BLOCK)) == 0)
            firn_table_free(firn_star_take(star, i));
}

void firn_body_poses_remove_unmatched(firn_star *star)
{
    const firn_table *particles = firn_star_find(star, "particles");
    const firn_table *first = firn_star_find(star, pose_block(0).text);
    if (particles && first && firn_table_row_count(first) != firn_table_row_count(particles))
        firn_body_poses_remove(star);
}
