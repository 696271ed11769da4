/* The body file, and the blocks of a particle file that hold the bodies' poses. */
#ifndef FIRN_METHODS_BODIES_FILES_H
#define FIRN_METHODS_BODIES_FILES_H

#include "methods/bodies/body.h"
#include "star/star.h"
#include "volume/mask_file.h"

/* Reads the body file and its masks. *bodies starts as {0}, and is released also after a failure.
 */
FIRN_NODISCARD firn_status firn_bodies_read(const char *path, firn_mask_target target,
                                            firn_bodies *bodies, firn_error *err);

/* Fails unless the body file has as many bodies as a model. */
FIRN_NODISCARD firn_status firn_bodies_check_count(const firn_bodies *bodies, const char *path,
                                                   int64_t count, const char *model_path,
                                                   firn_error *err);

void firn_bodies_release(firn_bodies *bodies);

/* As ROOT_body001_mask.mrc and so on. */
FIRN_NODISCARD firn_status firn_bodies_write_masks(const firn_bodies *bodies, const char *root,
                                                   firn_map_origin origin, firn_error *err);

/* The poses of a particle file's own rows. It must have angles; origins may be absent. */
FIRN_NODISCARD firn_status firn_poses_read(const firn_table *table, firn_particle_pose *poses,
                                           firn_error *err);

/* Fills poses, which is [body][particle], from the blocks images_body_N of the file at `path`. */
FIRN_NODISCARD firn_status firn_body_poses_read(const firn_star *star, const char *path,
                                                int body_count, const firn_table *particles,
                                                firn_particle_pose *poses, firn_error *err);

/* Appends those blocks, each with the norm corrections of the particles' own block. */
FIRN_NODISCARD firn_status firn_body_poses_write(const firn_particle_pose *poses, int body_count,
                                                 const firn_table *particles, firn_star *star,
                                                 firn_error *err);

/* Takes those blocks out, however many there are. */
void firn_body_poses_remove(firn_star *star);

/* The same, but only if particles have been added or taken out. */
void firn_body_poses_remove_unmatched(firn_star *star);

/* What a model file's names have in place of "class" and "classes". */
static inline const char *firn_class_noun(bool of_bodies, bool plural)
{
    return of_bodies ? (plural ? "bodies" : "body") : (plural ? "classes" : "class");
}

#endif
