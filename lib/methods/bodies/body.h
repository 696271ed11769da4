/* The rigid bodies of a particle, and where each lies in an image (Nakane et al. 2018, eLife 7,
 * e36861).
 *
 * A particle has a consensus pose (A, o). A body with the centre c has a turn M and an origin o_b
 * relative to that, so that its point v appears at [A (c + M (v - c))]_xy - o - o_b. Maps and masks
 * lie in the frame of the consensus. A body's reference is its masked map, moved by -c. */
#ifndef FIRN_METHODS_BODIES_BODY_H
#define FIRN_METHODS_BODIES_BODY_H

#include <stdbool.h>

#include "geometry/grid.h"
#include "geometry/rotation.h"
#include "optics/image_geometry.h"
#include "volume/image_math.h"
#include "volume/resample.h"

typedef struct {
    char *mask_path, *reference_path; /* the second is NULL for the consensus map */
    float *mask;
    firn_vector centre_px; /* the mask's centre of mass, rounded, from the centre of the box */
    /* Its rows are the axes about which psi, tilt and rot turn. The last points away from what the
     * body turns against. */
    firn_matrix axes;
    double sigma_tilt_deg, sigma_psi_deg; /* the first is for rot too; 0 leaves them free */
    double sigma_offset_angstrom;
    bool fixed; /* it stays at the consensus pose */
} firn_body;

enum { FIRN_MOST_BODIES = 100 };

typedef struct {
    int count;
    firn_body *items;
    firn_map_grid grid;
    /* Where the masks add up to more than 1, all share in proportion. Otherwise an overlap belongs
     * to the body that is being aligned, and then to the first in the list. */
    bool share_overlaps;
} firn_bodies;

typedef struct {
    firn_euler angles;
    double origin_x_angstrom, origin_y_angstrom;
} firn_particle_pose;

/* The relative pose of a body that lies as in the consensus. */
#define FIRN_BODY_AT_REST ((firn_particle_pose){{0, 90, 0}, 0, 0})

/* For firn_body.axes, from a last row of any length. A zero vector counts as (-1, 0, 0). */
firn_matrix firn_body_axes(firn_vector outward);

/* M from a body's relative angles, and back. */
firn_matrix firn_body_turn(const firn_body *body, firn_euler angles);
firn_euler firn_body_angles(const firn_body *body, const firn_matrix *turn);

/* A M. */
firn_matrix firn_body_orientation(const firn_body *body, const firn_particle_pose *consensus,
                                  const firn_particle_pose *own);

/* The origin that would bring a point of the body, in voxels from the centre of the box, to the
 * centre of an image. */
firn_offset firn_body_origin(const firn_bodies *bodies, int index, const firn_geometry *image,
                             const firn_particle_pose *consensus, const firn_particle_pose *own,
                             firn_vector point_px);

/* That of the body's centre, in the image's pixels. */
firn_shift firn_body_centring_px(const firn_bodies *bodies, int index, const firn_geometry *image,
                                 const firn_particle_pose *consensus,
                                 const firn_particle_pose *own);

/* ---- Maps. These use the caller's OpenMP threads. ---- */

/* The centred reference of body `index` as it is subtracted while body `aligned` is aligned, which
 * may be the same. What lies within `spared` is left out too. NULL for map gives the mask alone,
 * and NULL for spared leaves nothing out. */
void firn_body_reference(const firn_bodies *bodies, int index, int aligned, const float *map,
                         const float *spared, float *reference);

/* Moves a centred map back to the body's place. */
void firn_body_move_back(const firn_bodies *bodies, int index, float *map);

#endif
