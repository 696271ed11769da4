/* The steps that every way of making a class has in common, on the rank that owns it. Threads may
 * call them for different classes at once. */
#ifndef FIRN_ENGINE_NEW_CLASS_H
#define FIRN_ENGINE_NEW_CLASS_H

#include "engine/iteration.h"

/* From the class's sigma2, sets its tau2 and SSNR: by the FSC if the model has halves, and
 * otherwise by the fixed spectrum or the power of its reference. prior gets tau2 times T, by shell.
 */
FIRN_NODISCARD firn_status firn_new_class_spectra(const firn_engine *engine,
                                                  const firn_iteration *step, int half,
                                                  int class_index, double *prior, firn_error *err);

/* If the iteration's maps are low-passed to --ini_high, does that to the class's spectra and gives
 * the shell for its map. Otherwise 0. */
double firn_new_class_lowpass(const firn_engine_options *options, const firn_model *model,
                              firn_class_model *class);

/* The same, and it filters the map too. For one that the device has not made. */
FIRN_NODISCARD firn_status firn_new_class_lowpass_map(firn_engine *engine,
                                                      const firn_iteration *step, int half,
                                                      int class_index, firn_error *err);

/* The class's sum of Gamma under iterative gridding, otherwise 0. */
double firn_new_class_gridding_weight(const firn_engine *engine, const firn_iteration *step,
                                      int half, int class_index);

/* Takes the new map through the regularisers, and centres it if that is due. moved_px gets the
 * point that has become its centre. */
FIRN_NODISCARD firn_status firn_new_class_regularise(firn_engine *engine, firn_iteration *step,
                                                     int half, int class_index, double moved_px[3],
                                                     firn_error *err);

/* Flattens the solvent of a new map, if the iteration does. */
FIRN_NODISCARD firn_status firn_new_class_flatten(firn_engine *engine, const firn_iteration *step,
                                                  float *map, firn_error *err);

/* Whether those two steps amount to step->flattening, which can be done as the map is made. */
bool firn_new_class_is_only_filtered(const firn_engine *engine, const firn_iteration *step);

#endif
