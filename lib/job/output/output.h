/* The files of a refinement, written in the background while the next iteration runs.
 *
 * A set is all the files of one iteration. Sets are written in order, and the files of one set at
 * the same time. Every file is atomic, and the optimiser file is published last, so a visible one
 * stands for a complete set. After a failure nothing more is written, and every later call returns
 * that failure. For the leader only; one thread makes all calls. */
#ifndef FIRN_JOB_OUTPUT_OUTPUT_H
#define FIRN_JOB_OUTPUT_OUTPUT_H

#include "backend/backend.h"
#include "engine/model.h"
#include "io/particles/particles.h"
#include "job/output/live_page.h"
#include "job/settings/settings.h"
#include "methods/bodies/body.h"

typedef struct firn_output firn_output;

/* For a job whose inputs have passed their checks: moves the files of earlier jobs aside. Borrows
 * settings and particles, which must not change, until closed. bodies may be NULL. The caller
 * closes *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_output_open(const firn_settings *settings,
                                            const firn_particles *particles,
                                            const firn_bodies *bodies, firn_output **out,
                                            firn_error *err);

/* Shows each set on the page, which may be NULL. Call it before the first set. */
void firn_output_attach_page(firn_output *output, firn_live_page *page);

/* Queues the set of model->schedule.iteration, or the final files if schedule.converged is set, and
 * returns at once. Copies the model, but borrows its maps until firn_output_wait says that the set
 * is done. Fails if an earlier set has failed. */
FIRN_NODISCARD firn_status firn_output_submit(firn_output *output, const firn_model *model,
                                              firn_error *err);

/* Waits until all but the last `pending` of the sets submitted so far are complete. */
FIRN_NODISCARD firn_status firn_output_wait(firn_output *output, int pending, firn_error *err);

/* Writes ROOT_data.star alone, before it returns. */
FIRN_NODISCARD firn_status firn_output_write_data(firn_output *output, const firn_model *model,
                                                  firn_error *err);

/* Saves a solvent mask that had to be adjusted as ROOT_solvent_mask.mrc, before it returns. */
FIRN_NODISCARD firn_status firn_output_write_mask(const firn_settings *settings, const float *mask,
                                                  const firn_model_shape *shape, firn_error *err);

/* Writes ROOT_bodyBBB_mask.mrc and ROOT_bodies.bild, before it returns. */
FIRN_NODISCARD firn_status firn_output_write_bodies(const char *root, const firn_bodies *bodies,
                                                    firn_map_origin origin, firn_error *err);

/* The seconds and bytes of the sets completed since the last call. */
firn_work firn_output_take_work(firn_output *output);

/* For a job that stops early. Finishes the queued sets, and appends to the message which optimiser
 * file is the newest complete one. Accepts NULL. */
void firn_output_name_checkpoint(firn_output *output, firn_error *err);

/* Finishes the queued sets, so their maps must still be there. Accepts NULL. */
void firn_output_close(firn_output *output);

#endif
