#include <stdio.h>

#include "base/alloc.h"
#include "io/pixels.h"
#include "star/star.h"
#include "tools/images/density.h"
#include "volume/shells.h"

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
    firn_fourier *transforms[2];
    double *curve; /* the FSC if there are two transforms, otherwise the power */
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
    FIRN_TRY(firn_fourier_fit(density->extent.nx, extent.nz > 1 ? 3 : 2, &s->transforms[i], err));
    firn_fourier_forward(s->transforms[i], density->values);
    return FIRN_OK;
}

static void tabulate(const spectra *s, double pixel_angstrom)
{
    int box = s->transforms[0]->box_px;
    double count = pow(box, s->transforms[0]->dimensions);
    for (int shell = 0; shell < firn_table_row_count(s->table); shell++) {
        double angstrom = shell > 0 ? box * pixel_angstrom / shell : 999;
        firn_table_set_integer(s->table, "rlnSpectralIndex", shell, shell);
        firn_table_set_real(s->table, "rlnResolution", shell, 1 / angstrom);
        firn_table_set_real(s->table, "rlnAngstromResolution", shell, angstrom);
        if (s->transforms[1])
            firn_table_set_real(s->table, "rlnFourierShellCorrelation", shell, s->curve[shell]);
        else
            firn_table_set_real(s->table, "rlnReferenceSpectralPower", shell,
                                s->curve[shell] / (count * count));
    }
}

static firn_status print_spectrum(const firn_density *density, const firn_density *other,
                                  spectra *s, firn_error *err)
{
    const char *name = other ? "fsc" : "power";
    FIRN_TRY(firn_density_need_pixel(density, other ? "--fsc" : "--power", err));
    FIRN_TRY(add_spectrum(density, 0, s, err));
    /* RELION lists the power in one shell beyond Nyquist too. */
    int shell_count = s->transforms[0]->box_px / 2 + (other ? 1 : 2);
    FIRN_TRY(FIRN_ALLOCATE(s->curve, shell_count, err));
    if (other) {
        FIRN_TRY(add_spectrum(other, 1, s, err));
        firn_fourier_correlate(s->transforms[0], s->transforms[1], shell_count - 1, s->curve);
    } else {
        firn_fourier_shell_means(s->transforms[0], FIRN_MEAN_POWER, shell_count, s->curve);
    }
    FIRN_TRY(firn_table_create_loop(name, shell_count, &s->table, err));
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
    firn_fourier_free(s.transforms[0]);
    firn_fourier_free(s.transforms[1]);
    free(s.curve);
    firn_density_release(&s.copy);
    firn_density_release(&s.spare);
    firn_table_free(s.table);
    firn_text_free(&s.text);
    return status;
}
