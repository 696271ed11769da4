/* The spectra of a class: noise, prior variance and their ratio. All functions are pure. */
#ifndef FIRN_ENGINE_SPECTRA_H
#define FIRN_ENGINE_SPECTRA_H

#include "engine/model.h"

/* The starting reference's SSNR, from its tau2 and weight and the particles' mean noise. */
void firn_spectra_start(const firn_model_shape *shape, const double *mean_noise,
                        double particle_count, firn_class_model *class);

/* Turns sigma2, which holds the mean of W by shell, into the map's noise variance; 0 where W is. */
void firn_spectra_invert_weights(int shell_count, int padding, firn_class_model *class);

/* Without halves: tau2 is the power of the reference that entered the iteration. gain multiplies
 * the SSNR, and may be NULL. */
void firn_spectra_from_power(int shell_count, const double *power, const double *gain, double fudge,
                             firn_class_model *class);

/* With halves: SSNR and tau2 from fsc and sigma2. `joined` is for the map of both halves. */
void firn_spectra_from_fsc(int shell_count, double fudge, bool joined, firn_class_model *class);

/* Gives tau2 and the SSNR the square of the filter that firn_map_filter gives a map. */
void firn_spectra_lowpass(int shell_count, double lowpass_shell, firn_class_model *class);

/* Sets the resolution and the overall completeness of the class's summary. */
void firn_spectra_summarise(const firn_model *model, firn_class_model *class);

bool firn_spectra_are_finite(int shell_count, const firn_class_model *class);

#endif
