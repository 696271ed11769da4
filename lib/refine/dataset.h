/* The particles of a refinement with their images and optics, checked for what the loop needs. */
#ifndef FIRN_REFINE_DATASET_H
#define FIRN_REFINE_DATASET_H

#include "io/images.h"
#include "refine/settings.h"

enum { FIRN_SMALLEST_BOX = 8 };

typedef struct {
    firn_particles *particles;
    firn_images *images;
    firn_optics_tables *optics_tables; /* [optics group] */
    firn_ctf_mode ctf_mode;
    bool premultiplied; /* some images are */
    int box_px;         /* these two are the model's too */
    double pixel_angstrom;
} firn_dataset;

/* Gives the same set on every rank, with halves where they are asked for. The rank that `reports`
 * writes the list of skipped images. *data starts as {0}, and is closed also after a failure. */
FIRN_NODISCARD firn_status firn_dataset_open(const firn_settings *settings, bool reports,
                                             firn_dataset *data, firn_error *err);

void firn_dataset_close(firn_dataset *data);

/* For a failure to read images: if it is about one bad image, makes the message list them all. */
FIRN_NODISCARD firn_status firn_dataset_explain(const firn_dataset *data, firn_status status,
                                                firn_error *err);

#endif
