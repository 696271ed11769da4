#include "engine/spectra.h"

#include "engine/schedule.h"
#include "volume/masking.h"

#define LOWEST_FSC 0.001
#define HIGHEST_FSC 0.999

/* A slice meets one in 2j of the voxels of a map's shell j. */
void firn_spectra_start(const firn_model_shape *shape, const double *mean_noise,
                        double particle_count, firn_class_model *class)
{
    for (int j = 0; j < shape->shell_count; j++)
        class->ssnr[j] = particle_count * class->summary.weight * class->tau2[j] /
                         (mean_noise[j] * (j > 0 && !firn_shape_is_2d(shape) ? 2 * j : 1));
}

void firn_spectra_invert_weights(int shell_count, int padding, firn_class_model *class)
{
    for (int j = 0; j < shell_count; j++)
        if (class->sigma2[j] != 0)
            class->sigma2[j] = 1 / (padding * padding * padding * class->sigma2[j]);
}

void firn_spectra_from_power(int shell_count, const double *power, const double *gain, double fudge,
                             firn_class_model *class)
{
    for (int j = 0; j < shell_count; j++) {
        class->tau2[j] = power[j];
        class->ssnr[j] = class->sigma2[j] > 0 ? fudge * power[j] / class->sigma2[j] : 0;
        if (gain)
            class->ssnr[j] *= gain[j];
    }
}

void firn_spectra_from_fsc(int shell_count, double fudge, bool joined, firn_class_model *class)
{
    for (int j = 0; j < shell_count; j++) {
        double fsc = fmax(class->fsc[j], LOWEST_FSC);
        if (joined) /* Rosenthal and Henderson 2003, J. Mol. Biol. 333, 721 */
            fsc = sqrt(2 * fsc / (1 + fsc));
        fsc = fmin(fsc, HIGHEST_FSC);
        class->ssnr[j] = fudge * fsc / (1 - fsc);
        class->tau2[j] = class->ssnr[j] * class->sigma2[j];
    }
}

void firn_spectra_lowpass(int shell_count, double lowpass_shell, firn_class_model *class)
{
    for (int j = 0; j < shell_count; j++) {
        double gain = firn_lowpass_at((float)j, (float)lowpass_shell);
        class->tau2[j] *= gain * gain;
        class->ssnr[j] *= gain * gain;
    }
}

void firn_spectra_summarise(const firn_model *model, firn_class_model *class)
{
    int shell = firn_last_resolved_shell(class->ssnr, model->shape.shell_count);
    double covered = 0, voxels = 0;
    for (int j = 1; j <= shell; j++) {
        double size = firn_shape_is_2d(&model->shape) ? j : j * j;
        covered += class->completeness[j] * size;
        voxels += size;
    }
    class->summary.resolution_angstrom = firn_model_resolution_angstrom(model, shell);
    class->summary.completeness = shell > 0 ? covered / voxels : 0;
}

bool firn_spectra_are_finite(int shell_count, const firn_class_model *class)
{
    for (int i = 0; i < FIRN_CLASS_SPECTRUM_COUNT * shell_count; i++)
        if (!isfinite(class->ssnr[i]))
            return false;
    return true;
}
