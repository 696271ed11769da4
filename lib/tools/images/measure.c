#include "tools/images/measure.h"

#include <stdio.h>

#include "base/alloc.h"
#include "io/pixels.h"
#include "star/star.h"

firn_status firn_shell_means(const firn_transform *a, const firn_transform *b, double **means,
                             firn_error *err)
{
    int shell_count = a->box + 1;
    FIRN_TRY(FIRN_ALLOCATE(*means, 2 * (int64_t)shell_count, err));
    double *sums = *means, *counts = sums + shell_count;
    for (int z = 0; z < a->depth; z++) {
        for (int y = 0; y < a->box; y++) {
            const firn_complex *u = firn_transform_row(a, y, z);
            const firn_complex *v = b ? firn_transform_row(b, y, z) : u;
            for (int x = 0; x <= a->box / 2; x++) {
                int shell = firn_transform_shell(a, x, y, z);
                double product = (double)u[x].re * v[x].re + (double)u[x].im * v[x].im;
                sums[shell] += b ? product : sqrt(product);
                counts[shell]++;
            }
        }
    }
    for (int shell = 0; shell < shell_count; shell++)
        sums[shell] /= fmax(1, counts[shell]);
    return FIRN_OK;
}

void firn_print_statistics(const char *name, const firn_density *density)
{
    firn_extent extent = density->extent;
    firn_pixel_statistics s = firn_pixels_measure(density->values, NULL, firn_extent_count(extent));
    printf("%s : (x,y,z,n)= %d x %d x %d x 1 ; avg= %g stddev= %g minval= %g maxval= %g; angpix = "
           "%g\n",
           name, extent.nx, extent.ny, extent.nz, s.mean, s.deviation, s.minimum, s.maximum,
           density->pixel_angstrom);
}

void firn_print_centre_of_mass(const char *name, const firn_density *density)
{
    firn_vector centre = firn_frame_centre_of_mass(density->values, density->extent);
    printf("%s : center of mass (relative to XmippOrigin) x %g y %g", name, centre.x, centre.y);
    if (density->extent.nz > 1)
        printf(" z %g", centre.z);
    printf("\n");
}

typedef struct {
    firn_density copy, spare;
    firn_transform transforms[2];
    double *powers[2], *cross;
    firn_table *table;
    firn_text text;
} spectra;

static firn_status add_spectrum(const firn_density *density, int i, spectra *s, firn_error *err)
{
    firn_extent extent = density->extent;
    if (extent.nx != extent.ny || (extent.nz > 1 && extent.nz != extent.nx)) {
        FIRN_TRY(firn_density_copy(density, &s->copy, err));
        FIRN_TRY(firn_density_square(&s->copy, false, &s->spare, &s->transforms[i], err));
        density = &s->copy;
    }
    FIRN_TRY(firn_transform_fit(&s->transforms[i], density->extent.nx, extent.nz, err));
    firn_transform_forward(&s->transforms[i], density->values);
    return firn_shell_means(&s->transforms[i], &s->transforms[i], &s->powers[i], err);
}

static void tabulate(const spectra *s, double pixel_angstrom)
{
    int box = s->transforms[0].box;
    double count = (double)box * box * s->transforms[0].depth;
    for (int shell = 0; shell < firn_table_row_count(s->table); shell++) {
        double angstrom = shell > 0 ? box * pixel_angstrom / shell : 999;
        firn_table_set_integer(s->table, "rlnSpectralIndex", shell, shell);
        firn_table_set_real(s->table, "rlnResolution", shell, 1 / angstrom);
        firn_table_set_real(s->table, "rlnAngstromResolution", shell, angstrom);
        if (!s->cross) {
            firn_table_set_real(s->table, "rlnReferenceSpectralPower", shell,
                                s->powers[0][shell] / (count * count));
            continue;
        }
        double norm = sqrt(s->powers[0][shell] * s->powers[1][shell]);
        firn_table_set_real(s->table, "rlnFourierShellCorrelation", shell,
                            shell == 0 ? 1
                            : norm > 0 ? s->cross[shell] / norm
                                       : 0);
    }
}

static firn_status print_spectrum(const firn_density *density, const firn_density *other,
                                  spectra *s, firn_error *err)
{
    const char *name = other ? "fsc" : "power";
    FIRN_TRY(firn_density_need_pixel(density, other ? "--fsc" : "--power", err));
    FIRN_TRY(add_spectrum(density, 0, s, err));
    if (other) {
        FIRN_TRY(add_spectrum(other, 1, s, err));
        FIRN_TRY(firn_shell_means(&s->transforms[0], &s->transforms[1], &s->cross, err));
    }
    /* RELION lists the power in one shell beyond Nyquist too. */
    FIRN_TRY(
        firn_table_create_loop(name, s->transforms[0].box / 2 + (other ? 1 : 2), &s->table, err));
    tabulate(s, density->pixel_angstrom);
    FIRN_TRY(firn_table_format(s->table, &s->text, err));
    printf("\n# version 30001\n\ndata_%s\n%s", name, firn_text_string(&s->text));
    return FIRN_OK;
}

firn_status firn_print_spectrum(const firn_density *density, const firn_density *other,
                                firn_error *err)
{
    spectra s = {0};
    firn_status status = print_spectrum(density, other, &s, err);
    for (int i = 0; i < 2; i++) {
        firn_transform_release(&s.transforms[i]);
        free(s.powers[i]);
    }
    free(s.cross);
    firn_density_release(&s.copy);
    firn_density_release(&s.spare);
    firn_table_free(s.table);
    firn_text_free(&s.text);
    return status;
}
