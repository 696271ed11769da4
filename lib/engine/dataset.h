/* The particles of a refinement with their images and optics, checked for what the loop needs. */
#ifndef FIRN_ENGINE_DATASET_H
#define FIRN_ENGINE_DATASET_H

#include "io/images/images.h"
#include "io/images/source.h"
#include "io/tomography/optimisation_set.h"

typedef struct {
    firn_particles *particles;
    firn_tomo_files tomo_files; /* for tilt stacks; the particles' options borrow the paths */
    firn_images *images;
    firn_optics_tables *optics_tables; /* [optics group] */
    firn_optics_tables *retired_tables;
    int retired_count;
    firn_ctf_mode ctf_mode;
    bool premultiplied; /* some images are */
    int box_px;         /* these two are the model's too */
    double pixel_angstrom;
    int largest_shell_count; /* of any image, or of the model */

    /* Those of rlnReconstructImageName; NULL without the column, and where they are not used. */
    firn_images *reconstruct_images;
    firn_particles reconstruct_view;
} firn_dataset;

void firn_dataset_close_images(firn_dataset *data);
void firn_dataset_close(firn_dataset *data);

/* Makes the optics tables anew, after the groups have changed. A device knows tables by their
 * address, so the old ones are kept until the end, and no new one can take their place. */
FIRN_NODISCARD firn_status firn_dataset_renew_optics(firn_dataset *data, firn_error *err);

/* For a backend, as long as *data stays in place. A particle's image has the particle's id, and
 * the one to reconstruct from, if there is one, that id plus the number of particles. The images of
 * tilt stacks have the numbers of their observations. */
firn_image_source firn_dataset_source(firn_dataset *data);
int64_t firn_dataset_image_count(const firn_dataset *data);

/* The same by particle: all the images of a tilt stack come at once. */
firn_image_source firn_dataset_particle_source(const firn_dataset *data);

/* The model's shell at the resolution of an image's shell; -1 beyond the model's last. */
int firn_dataset_model_shell(const firn_dataset *data, const firn_geometry *geometry, int shell);

#endif
