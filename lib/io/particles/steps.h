/* Private to this folder: the steps of firn_particles_load, in their order. Each fills its part of
 * the set. Their errors do not name the file. */
#ifndef FIRN_IO_PARTICLES_STEPS_H
#define FIRN_IO_PARTICLES_STEPS_H

#include "io/particles/particles.h"

/* Finds the table and brings the document into the current layout: an optics block that is
 * numbered from 1, and has every column that the file, the options or the stacks can supply. */
FIRN_NODISCARD firn_status firn_particles_update_layout(firn_particles *particles, firn_error *err);

/* The optics groups, their geometries, and has_ctf. */
FIRN_NODISCARD firn_status firn_particles_read_optics(firn_particles *particles, firn_error *err);

/* Turns columns in pixels into columns in angstrom. */
FIRN_NODISCARD firn_status firn_particles_convert_lengths(firn_particles *particles,
                                                          bool old_layout, firn_error *err);

FIRN_NODISCARD firn_status firn_particles_sort(firn_table *table, firn_error *err);

/* Each particle's CTF, and phase_flipped. Needs the optics groups of the rows. */
FIRN_NODISCARD firn_status firn_particles_read_ctfs(firn_particles *particles, firn_error *err);

/* The placements and observations of tilt stacks. Needs the optics groups of the rows. */
FIRN_NODISCARD firn_status firn_particles_read_tilts(firn_particles *particles, firn_error *err);

/* Once, after all other steps: checks their trajectories and defoci. These errors name their files.
 */
FIRN_NODISCARD firn_status firn_particles_finish_tilts(firn_particles *particles, firn_error *err);

/* For that: gives each series of WarpTools the hand that its images show, with a note. */
FIRN_NODISCARD firn_status firn_particles_find_hands(firn_particles *particles, firn_error *err);

/* What follows "Type/jobNNN/": a micrograph stays the same when an earlier job is run again. */
const char *firn_name_without_job(const char *name);

/* first_copy and first_fixed_copy, with a note of the count. Needs the names and the poses. */
FIRN_NODISCARD firn_status firn_particles_find_copies(firn_particles *particles, firn_error *err);

/* For that: joins the trees of a forest (copies.h) whose picks coincide, as they were cut
 * or as their origins have moved them. */
FIRN_NODISCARD firn_status firn_particles_join_picks(const firn_particles *particles,
                                                     bool with_origins, int64_t *parent,
                                                     firn_error *err);

/* Stacks, image numbers, repeated images and scale groups. Needs the count and the lines. */
FIRN_NODISCARD firn_status firn_particles_read_names(firn_particles *particles, firn_error *err);

#endif
