/* Clouds of point masses, from an atomic model or made up, and their density. */
#ifndef FIRN_TOOLS_SIMULATE_ATOMS_H
#define FIRN_TOOLS_SIMULATE_ATOMS_H

#include "base/error.h"
#include "geometry/rotation.h"
#include "methods/helix/helix.h"

typedef struct {
    firn_vector position_angstrom;
    double weight;
} firn_atom;

/* Start from {0}. The caller frees `atoms`, after a failure too. */
typedef struct {
    int64_t count, capacity;
    firn_atom *atoms;
} firn_cloud;

FIRN_NODISCARD firn_status firn_cloud_add(firn_cloud *cloud, firn_atom atom, firn_error *err);

/* The first model of a PDB or mmCIF file, plain or gzipped, without hydrogen and water. An atom's
 * weight is its occupancy. Assembly operators are not applied. Errors name the file and line. */
FIRN_NODISCARD firn_status firn_cloud_read(const char *path, firn_cloud *cloud, firn_error *err);

/* Lobes of random coils within a ball about the origin. They are fewer and smaller for a larger
 * group, whose copies will fill the ball. The same arguments always give the same cloud. */
FIRN_NODISCARD firn_status firn_cloud_make_phantom(double radius_angstrom, int symmetry_order,
                                                   firn_cloud *cloud, firn_error *err);

/* 24 alpha helices of unequal lengths, with the atoms and packing of a protein of about 100 kDa,
 * that cross a membrane about the plane z = 0. Always the same cloud. */
FIRN_NODISCARD firn_status firn_cloud_make_bundle(firn_cloud *cloud, firn_error *err);

/* Adds copies of a subunit along a helix about z, less the atoms beyond |z| = reach_angstrom. The
 * subunit's origin lies radius_angstrom from the axis. */
FIRN_NODISCARD firn_status firn_cloud_add_helix(const firn_cloud *subunit, double radius_angstrom,
                                                firn_helix helix, double reach_angstrom,
                                                firn_cloud *cloud, firn_error *err);

firn_vector firn_cloud_centre(const firn_cloud *cloud);
double firn_cloud_radius_angstrom(const firn_cloud *cloud, firn_vector centre);

/* Fills a zeroed map: atoms with B = 80 A^2, less 70% at low resolution for the solvent that they
 * displace. `centre` goes to voxel box / 2. Counts the atoms that lie outside the box. */
FIRN_NODISCARD firn_status firn_cloud_density(const firn_cloud *cloud, firn_vector centre,
                                              int box_px, double pixel_angstrom, float *map,
                                              int64_t *outside_count, firn_error *err);

#endif
