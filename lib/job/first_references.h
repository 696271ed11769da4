/* The references of a job that is given none.
 *
 * The images that give the first noise spectra are dealt to the classes in turn and averaged at
 * random angles, at low resolution. Random blobs of that strength then take each average's place.
 */
#ifndef FIRN_JOB_FIRST_REFERENCES_H
#define FIRN_JOB_FIRST_REFERENCES_H

#include "job/refinement.h"

typedef struct firn_first_averages firn_first_averages;

/* For the caller's number of OpenMP threads. The caller owns *out, also after a failure. */
FIRN_NODISCARD firn_status firn_first_averages_create(const firn_refinement *job,
                                                      firn_first_averages **out, firn_error *err);

void firn_first_averages_free(firn_first_averages *averages); /* accepts NULL */

/* Adds the image of a particle, on the model's grid. `turn` counts the images of all ranks. Threads
 * may call this at once, each with its own number. */
FIRN_NODISCARD firn_status firn_first_averages_add(firn_first_averages *averages, int thread,
                                                   int64_t id, int64_t turn, const float *image,
                                                   firn_error *err);

/* Collective, but a failure is the leader's own. Fills the leader's job->inputs.references. */
FIRN_NODISCARD firn_status firn_first_references_make(firn_first_averages *averages,
                                                      firn_error *err);

#endif
