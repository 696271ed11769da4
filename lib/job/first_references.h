/* The references of a job that is given none.
 *
 * The images that give the first noise spectra are dealt to the classes in turn and averaged at
 * random angles, at low resolution. Random blobs of that strength then take each average's place.
 * Maps get the job's symmetry. */
#ifndef FIRN_JOB_FIRST_REFERENCES_H
#define FIRN_JOB_FIRST_REFERENCES_H

#include "engine/dataset.h"
#include "engine/model.h"
#include "engine/options.h"
#include "geometry/symmetry.h"
#include "parallel/team.h"

/* What the first noise spectra and references are made from. All is borrowed. */
typedef struct {
    firn_team *team;
    const firn_engine_options *options;
    const firn_dataset *data;
    const firn_model *model;
    const firn_symmetry *symmetry;
    int image_count;          /* of each optics group in each half */
    bool no_blobs;            /* --no_init_blobs */
    float *const *references; /* [class]: room for them */
} firn_model_source;

typedef struct firn_first_averages firn_first_averages;

/* For the caller's number of OpenMP threads. The caller owns *out, also after a failure. */
FIRN_NODISCARD firn_status firn_first_averages_create(const firn_model_source *source,
                                                      firn_first_averages **out, firn_error *err);

void firn_first_averages_free(firn_first_averages *averages); /* accepts NULL */

/* Adds observation k of a particle, on the model's grid. `turn` counts the particles of all ranks.
 * Threads may call this at once, each with its own number. */
FIRN_NODISCARD firn_status firn_first_averages_add(firn_first_averages *averages, int thread,
                                                   int64_t id, int k, int64_t turn,
                                                   const float *image, firn_error *err);

/* Collective, but a failure is the leader's own. Fills the leader's references. */
FIRN_NODISCARD firn_status firn_first_references_make(firn_first_averages *averages,
                                                      firn_error *err);

#endif
