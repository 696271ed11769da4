/* The noise spectra that a refinement starts from: the mean power of some raw images, less the
 * power of their mean. */
#ifndef FIRN_JOB_FIRST_NOISE_H
#define FIRN_JOB_FIRST_NOISE_H

#include "job/first_references.h"

/* All point into one block of doubles, so that sums add as one array. */
typedef struct {
    double *block;
    int64_t block_length;
    double *image;  /* [pixel], of all groups and halves */
    double *counts; /* [half][optics group] */
    double *power;  /* [half][optics group][shell] */
} firn_noise_sums;

/* Adds up this rank's share of the first images of each optics group in each half; a leader with
 * followers has none. They also go to averages, unless that is NULL. *sums starts as {0}, and its
 * block is freed also after a failure. */
FIRN_NODISCARD firn_status firn_first_noise_sum(const firn_model_source *source,
                                                firn_first_averages *averages,
                                                firn_noise_sums *sums, firn_error *err);

/* Sets the model's noise from the sums of all ranks. A group without images in a half gets the mean
 * of the other groups. */
FIRN_NODISCARD firn_status firn_first_noise_finish(const firn_noise_sums *sums, firn_model *model,
                                                   firn_error *err);

/* A shell's mean over the optics groups. */
double firn_mean_noise(const firn_model *model, int half, int shell);

#endif
