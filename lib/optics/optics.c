#include "optics/optics.h"

#include <assert.h>
#include <stdlib.h>

#define ANGSTROM_PER_MM 1e7

double firn_wavelength_angstrom(double voltage_kv)
{
    double volts = 1000 * voltage_kv;
    return 12.2643247 / sqrt(volts * (1 + 0.978466e-6 * volts));
}

double firn_ctf_quartic(double voltage_kv, double spherical_aberration_mm)
{
    double wavelength = firn_wavelength_angstrom(voltage_kv);
    return -FIRN_PI / 2 * spherical_aberration_mm * ANGSTROM_PER_MM * wavelength * wavelength *
           wavelength;
}

firn_ctf firn_ctf_make(const firn_optics_group *group, const firn_defocus *defocus)
{
    double wavelength = firn_wavelength_angstrom(group->voltage_kv);
    double mean = (defocus->defocus_u_angstrom + defocus->defocus_v_angstrom) / 2;
    double half_difference = (defocus->defocus_u_angstrom - defocus->defocus_v_angstrom) / 2;
    double twice_angle = 2 * defocus->defocus_angle_deg * FIRN_RAD_PER_DEG;
    double factor = FIRN_PI * wavelength;

    /* |s|^2 cos 2(alpha - angle) = (sx^2 - sy^2) cos 2 angle + 2 sx sy sin 2 angle */
    return (firn_ctf){
        .xx = (float)(factor * (mean + half_difference * cos(twice_angle))),
        .xy = (float)(factor * 2 * half_difference * sin(twice_angle)),
        .yy = (float)(factor * (mean - half_difference * cos(twice_angle))),
        .quartic = (float)firn_ctf_quartic(group->voltage_kv, group->spherical_aberration_mm),
        .phase_rad =
            (float)(defocus->phase_shift_deg * FIRN_RAD_PER_DEG + asin(group->amplitude_contrast)),
        .bfactor_angstrom2 = (float)defocus->bfactor_angstrom2,
        .scale = (float)defocus->scale,
    };
}

static double binomial(int n, int k)
{
    double value = 1;
    for (int i = 1; i <= k; i++)
        value = value * (n - k + i) / i;
    return value;
}

/* Z(n, m) as a polynomial in s: R(n, |m|; rho) / rho^|m| times a part of (sx + i sy)^|m|. */
static double zernike_term(int n, int m, double sx, double sy)
{
    int order = abs(m);
    int half = (n - order) / 2;
    double radial = 0;
    for (int l = 0; l <= half; l++) {
        double coefficient = binomial(n - l, l) * binomial(n - 2 * l, half - l);
        radial = radial * (sx * sx + sy * sy) + (l % 2 ? -coefficient : coefficient);
    }
    double re = 1, im = 0;
    for (int i = 0; i < order; i++) {
        double next = re * sx - im * sy;
        im = re * sy + im * sx;
        re = next;
    }
    return radial * (m < 0 ? im : re);
}

static double zernike_sum(const firn_zernike *zernike, int first_order, double sx, double sy)
{
    double sum = 0;
    int n = first_order, m = -first_order;
    for (int i = 0; i < zernike->count; i++) {
        if (zernike->coefficients[i] != 0)
            sum += zernike->coefficients[i] * zernike_term(n, m, sx, sy);
        m += 2;
        if (m > n) {
            n += 2;
            m = -n;
        }
    }
    return sum;
}

double firn_even_phase_rad(const firn_optics_group *group, double sx, double sy)
{
    return zernike_sum(&group->even, 0, sx, sy);
}

double firn_coma_per_mrad(const firn_optics_group *group)
{
    double wavelength = firn_wavelength_angstrom(group->voltage_kv);
    return -2e-3 * FIRN_PI * group->spherical_aberration_mm * ANGSTROM_PER_MM * wavelength *
           wavelength;
}

double firn_odd_phase_rad(const firn_optics_group *group, double sx, double sy)
{
    double phase = zernike_sum(&group->odd, 1, sx, sy);
    double tilt = sx * group->beam_tilt_x_mrad + sy * group->beam_tilt_y_mrad;
    return tilt == 0 ? phase : phase + firn_coma_per_mrad(group) * (sx * sx + sy * sy) * tilt;
}

static int zernike_index(int n, int m)
{
    return n * n / 4 + (m + n) / 2;
}

void firn_zernike_add_power(firn_zernike *zernike, int n, int m, double size)
{
    assert(zernike_index(n, n) < FIRN_ZERNIKE_CAPACITY);
    while (zernike->count <= zernike_index(n, n))
        zernike->coefficients[zernike->count++] = 0;
    int half = (n - abs(m)) / 2;
    for (int l = 0; l <= half; l++)
        zernike->coefficients[zernike_index(n - 2 * l, m)] +=
            size * (n - 2 * l + 1) / (n - l + 1) * binomial(n, l) / binomial(n, half);
}

/* R(3, 1) is 3 rho^3 - 2 rho. */
void firn_coma_move_to_tilt(firn_optics_group *group)
{
    double per_mrad = firn_coma_per_mrad(group);
    for (int m = -1; m <= 1 && per_mrad != 0 && zernike_index(3, m) < group->odd.count; m += 2) {
        double *coma = &group->odd.coefficients[zernike_index(3, m)];
        *(m < 0 ? &group->beam_tilt_y_mrad : &group->beam_tilt_x_mrad) += 3 * *coma / per_mrad;
        group->odd.coefficients[zernike_index(1, m)] -= 2 * *coma;
        *coma = 0;
    }
}

double firn_mtf_value(const firn_mtf *mtf, double per_angstrom)
{
    if (mtf->count == 0)
        return 1;
    int below = 0, above = mtf->count - 1;
    if (per_angstrom <= mtf->per_angstrom[below])
        return mtf->values[below];
    if (per_angstrom >= mtf->per_angstrom[above])
        return mtf->values[above];
    while (above - below > 1) {
        int middle = (below + above) / 2;
        if (mtf->per_angstrom[middle] <= per_angstrom)
            below = middle;
        else
            above = middle;
    }
    double share = (per_angstrom - mtf->per_angstrom[below]) /
                   (mtf->per_angstrom[above] - mtf->per_angstrom[below]);
    return mtf->values[below] + share * (mtf->values[above] - mtf->values[below]);
}

static bool has_terms(const firn_zernike *zernike)
{
    for (int i = 0; i < zernike->count; i++)
        if (zernike->coefficients[i] != 0)
            return true;
    return false;
}

static double relative_mtf(const firn_optics_group *groups, int group_count, int group,
                           double per_angstrom)
{
    double sum = 0;
    for (int g = 0; g < group_count; g++)
        sum += firn_mtf_value(&groups[g].mtf, per_angstrom);
    return sum / group_count / firn_mtf_value(&groups[group].mtf, per_angstrom);
}

static void fill_tables(const firn_optics_group *groups, int group_count, int group, bool with_mtf,
                        firn_optics_tables *tables)
{
    const firn_optics_group *own = &groups[group];
    const double(*magnification)[2] = own->geometry.magnification;
    int box_px = own->geometry.box_px, width = box_px / 2 + 1;
    double length_angstrom = box_px * own->geometry.pixel_angstrom;

    for (int y = 0; y < box_px; y++) {
        for (int x = 0; x < width; x++) {
            double plain_x = x / length_angstrom;
            double plain_y = firn_frequency(y, box_px) / length_angstrom;
            double sx = magnification[0][0] * plain_x + magnification[0][1] * plain_y;
            double sy = magnification[1][0] * plain_x + magnification[1][1] * plain_y;
            if (tables->even_aberration_rad)
                tables->even_aberration_rad[y * width + x] =
                    (float)firn_even_phase_rad(own, sx, sy);
            if (!tables->correction)
                continue;
            double phase = firn_odd_phase_rad(own, sx, sy);
            double gain =
                with_mtf ? relative_mtf(groups, group_count, group, hypot(plain_x, plain_y)) : 1;
            tables->correction[y * width + x] =
                (firn_complex){(float)(gain * cos(phase)), (float)(-gain * sin(phase))};
        }
    }
}

firn_status firn_optics_tables_create(const firn_optics_group *groups, int group_count, int group,
                                      firn_optics_tables *out, firn_error *err)
{
    const firn_optics_group *own = &groups[group];
    size_t pixels = (size_t)own->geometry.box_px * (size_t)(own->geometry.box_px / 2 + 1);
    bool with_even = has_terms(&own->even);
    bool with_mtf = false;
    for (int g = 0; g < group_count; g++)
        with_mtf |= groups[g].mtf.count > 0;
    bool with_correction = with_mtf || has_terms(&own->odd) || own->beam_tilt_x_mrad != 0 ||
                           own->beam_tilt_y_mrad != 0;

    *out = (firn_optics_tables){
        .even_aberration_rad = with_even ? malloc(pixels * sizeof(float)) : NULL,
        .correction = with_correction ? malloc(pixels * sizeof(firn_complex)) : NULL,
    };
    if ((with_even && !out->even_aberration_rad) || (with_correction && !out->correction)) {
        firn_optics_tables_free(out);
        return firn_fail(err, FIRN_NO_MEMORY, "no memory for the aberrations of optics group %d",
                         group + 1);
    }
    if (with_even || with_correction)
        fill_tables(groups, group_count, group, with_mtf, out);
    return FIRN_OK;
}

void firn_optics_tables_free(firn_optics_tables *tables)
{
    free(tables->even_aberration_rad);
    free(tables->correction);
    *tables = (firn_optics_tables){0};
}
