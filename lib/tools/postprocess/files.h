/* What the programs that work on whole maps do alike with their inputs and outputs. */
#ifndef FIRN_TOOLS_POSTPROCESS_FILES_H
#define FIRN_TOOLS_POSTPROCESS_FILES_H

#include "io/mrc.h"
#include "volume/cube.h"

/* Creates the output's folder if it is missing. Fails if that takes no files, or if the output is
 * one of the inputs, which are names as firn_mrc_read takes them, or NULL. */
FIRN_NODISCARD firn_status firn_output_prepare(const char *path, const char *const *inputs,
                                               int input_count, firn_error *err);

/* Fails if two half maps differ in their grids, or are the same map. */
FIRN_NODISCARD firn_status firn_halves_check(const char *const paths[2], const firn_mrc maps[2],
                                             bool compares_pixels, firn_error *err);

/* The value of --angpix if that is positive, and otherwise the header's. If neither is, fails when
 * `needed_by` names an option or a step, and otherwise gives 1 with a warning. */
FIRN_NODISCARD firn_status firn_choose_pixel_size(const char *path, const firn_mrc *map,
                                                  double given_angstrom, const char *needed_by,
                                                  double *pixel_angstrom, firn_error *err);

#endif
