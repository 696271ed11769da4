#include "tools/reconstruct/subtract_bodies.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/offenders.h"
#include "io/particles/key_set.h"
#include "methods/bodies/files.h"

static firn_status read_bodies(const firn_checkpoint *checkpoint, firn_mask_target target,
                               firn_bodies *bodies, firn_error *err)
{
    const char *path = NULL;
    FIRN_TRY(firn_table_get_text(checkpoint->optimiser.general, "rlnBodyStarFile", 0, &path, err));
    FIRN_TRY(firn_bodies_read(path, target, bodies, err));
    const firn_stored_options *stored = &checkpoint->record.stored;
    for (int i = 0; i < stored->count; i++)
        bodies->share_overlaps |= strcmp(stored->options[i].name, "multibody_norm_overlap") == 0;
    return firn_bodies_check_count(bodies, path, checkpoint->class_count,
                                   checkpoint->models[0].path, err);
}

static firn_status choose_kept(const float *mask, firn_subtracted_bodies *self, firn_error *err)
{
    if (!mask)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--mask is required with a multi-body refinement: it chooses the body "
                         "whose poses the particles get");
    double most = 0;
    for (int b = 0; b < self->bodies.count; b++) {
        double overlap = 0;
        for (int64_t i = 0; i < firn_map_value_count(self->bodies.grid.box_px, false); i++)
            overlap += mask[i] * self->bodies.items[b].mask[i];
        self->kept = overlap > most ? b : self->kept;
        most = fmax(most, overlap);
    }
    if (most == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "--mask overlaps none of the bodies' masks");
    firn_log_line(" + The subtracted particles get the poses of body %d", self->kept + 1);
    return FIRN_OK;
}

/* ---- Poses ---- */

/* Copies of an image, as after a symmetry expansion, differ in their consensus angles. */
static firn_status number_of(const char *image, firn_euler angles, firn_key_set *known,
                             int32_t *number, firn_error *err)
{
    char *key = NULL;
    FIRN_TRY(firn_format(&key, err, "%s %.2f %.2f %.2f", image, angles.rot_deg, angles.tilt_deg,
                         angles.psi_deg));
    firn_status status = firn_key_set_add(known, key, strlen(key), number, err);
    free(key);
    return status;
}

/* The refinement's own rows. Those with equal keys count as the first of them. */
typedef struct {
    firn_star *star;
    int64_t count;
    firn_particle_pose *poses; /* [the consensus, then each body][row] */
    firn_key_set known;
    int64_t *row_of_key;
} refined_rows;

static firn_status read_refined(const char *path, int body_count, refined_rows *rows,
                                firn_error *err)
{
    firn_table *table = NULL;
    FIRN_TRY(firn_star_read(path, &rows->star, err));
    FIRN_TRY_IN(firn_star_require(rows->star, "particles", &table, err), err, "'%s'", path);
    rows->count = firn_table_row_count(table);
    FIRN_TRY(FIRN_ALLOCATE(rows->poses, (body_count + 1) * rows->count, err));
    FIRN_TRY(FIRN_ALLOCATE(rows->row_of_key, rows->count, err));
    FIRN_TRY_IN(firn_poses_read(table, rows->poses, err), err, "'%s'", path);
    FIRN_TRY(
        firn_body_poses_read(rows->star, path, body_count, table, rows->poses + rows->count, err));
    for (int64_t row = rows->count - 1; row >= 0; row--) {
        const char *image = NULL;
        int32_t number = 0;
        FIRN_TRY_IN(firn_table_get_text(table, "rlnImageName", row, &image, err), err, "'%s'",
                    path);
        FIRN_TRY(number_of(image, rows->poses[row].angles, &rows->known, &number, err));
        rows->row_of_key[number] = row;
    }
    return FIRN_OK;
}

static firn_status match_rows(const char *path, const firn_particles *particles, refined_rows *rows,
                              firn_subtracted_bodies *self, firn_error *err)
{
    const char *const *images = firn_table_texts(particles->table, "rlnImageName");
    int32_t known_count = rows->known.count, number = 0;
    firn_offenders strangers = {0};
    for (int64_t id = 0; id < particles->count; id++) {
        FIRN_TRY(number_of(images[id], self->consensus[id].angles, &rows->known, &number, err));
        if (number >= known_count)
            firn_offenders_add(&strangers, "line %" PRId64 ": %s", particles->line[id], images[id]);
        for (int b = 0; b < self->bodies.count && number < known_count; b++)
            self->poses[b * particles->count + id] =
                rows->poses[(b + 1) * rows->count + rows->row_of_key[number]];
    }
    return firn_offenders_report(&strangers, err,
                                 "'%s' has particles that are not in '%s' with the same angles, so "
                                 "the poses of their bodies are not known",
                                 particles->path, path);
}

/* A selection of the particles has lost the bodies' blocks, or has kept them whole. So the poses
 * always come from the refinement's own file. */
static firn_status read_poses(const char *path, const firn_particles *particles,
                              firn_subtracted_bodies *self, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(self->consensus, particles->count, err));
    FIRN_TRY(FIRN_ALLOCATE(self->poses, self->bodies.count * particles->count, err));
    FIRN_TRY_IN(firn_poses_read(particles->table, self->consensus, err), err, "'%s'",
                particles->path);
    refined_rows rows = {0};
    firn_status status = read_refined(path, self->bodies.count, &rows, err);
    if (status == FIRN_OK)
        status = match_rows(path, particles, &rows, self, err);
    firn_star_free(rows.star);
    free(rows.poses);
    firn_key_set_free(&rows.known);
    free(rows.row_of_key);
    return status;
}

static void take_kept_poses(const firn_subtracted_bodies *self, firn_particles *particles)
{
    for (int64_t id = 0; id < particles->count; id++) {
        const firn_particle_pose *consensus = &self->consensus[id],
                                 *own = &self->poses[self->kept * particles->count + id];
        firn_matrix orientation =
            firn_body_orientation(&self->bodies.items[self->kept], consensus, own);
        firn_euler angles = firn_matrix_to_euler(&orientation);
        firn_offset origin =
            firn_body_origin(&self->bodies, self->kept, firn_particle_geometry(particles, id),
                             consensus, own, (firn_vector){0, 0, 0});
        particles->rot_deg[id] = angles.rot_deg;
        particles->tilt_deg[id] = angles.tilt_deg;
        particles->psi_deg[id] = angles.psi_deg;
        particles->origin_x_angstrom[id] = origin.x_angstrom;
        particles->origin_y_angstrom[id] = origin.y_angstrom;
        firn_table_set_real(particles->table, "rlnAngleRot", id, angles.rot_deg);
        firn_table_set_real(particles->table, "rlnAngleTilt", id, angles.tilt_deg);
        firn_table_set_real(particles->table, "rlnAnglePsi", id, angles.psi_deg);
    }
    firn_body_poses_remove(particles->document);
}

firn_status firn_subtracted_bodies_open(const firn_checkpoint *checkpoint, firn_mask_target target,
                                        const float *mask, firn_particles *particles,
                                        firn_subtracted_bodies *self, firn_error *err)
{
    FIRN_TRY_IN(read_bodies(checkpoint, target, &self->bodies, err), err, "the bodies of '%s'",
                checkpoint->optimiser.path);
    FIRN_TRY(choose_kept(mask, self, err));
    FIRN_TRY(read_poses(checkpoint->data_path, particles, self, err));
    take_kept_poses(self, particles);
    return FIRN_OK;
}

void firn_subtracted_bodies_predict(const firn_subtracted_bodies *self, const firn_views *views,
                                    firn_thread_scratch *scratch, firn_projector *const *projectors,
                                    int64_t id, firn_prediction how)
{
    const firn_geometry *image = firn_particle_geometry(views->particles, id);
    firn_predicted_part parts[FIRN_MOST_BODIES];
    for (int b = 0; b < self->bodies.count; b++) {
        const firn_particle_pose *own = &self->poses[b * views->particles->count + id];
        parts[b] = (firn_predicted_part){
            projectors[b], firn_body_orientation(&self->bodies.items[b], &self->consensus[id], own),
            firn_body_centring_px(&self->bodies, b, image, &self->consensus[id], own)};
    }
    firn_predict_parts(views, scratch, parts, self->bodies.count, id, how);
}

void firn_subtracted_bodies_release(firn_subtracted_bodies *self)
{
    firn_bodies_release(&self->bodies);
    free(self->consensus);
    free(self->poses);
    *self = (firn_subtracted_bodies){0};
}
