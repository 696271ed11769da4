#include "simulate/spectrum.h"

#include <fftw3.h>

#include "base/alloc.h"

#define PLANNING (FFTW_ESTIMATE | FFTW_UNALIGNED)

double firn_spectrum_bytes(int box_px, int padding)
{
    double size = (double)box_px * padding;
    return size * size * (floor(size / 2) + 1) * sizeof(firn_complex);
}

static firn_complex *row_at(const firn_spectrum *spectrum, int y, int z)
{
    return spectrum->values + ((int64_t)z * spectrum->size + y) * spectrum->width;
}

/* Where a coordinate of the map, or a frequency, lies in the transform's array. */
static int wrap(const firn_spectrum *spectrum, int signed_index)
{
    return signed_index < 0 ? signed_index + spectrum->size : signed_index;
}

static firn_status refuse_plan(const firn_spectrum *spectrum, firn_error *err)
{
    return firn_fail(err, FIRN_NO_MEMORY, "FFTW cannot plan a transform of size %d",
                     spectrum->size);
}

static firn_status transform_along_z(firn_spectrum *spectrum, int direction, firn_error *err)
{
    fftwf_complex *first = (fftwf_complex *)spectrum->values;
    int stride = spectrum->size * spectrum->width;
    fftwf_plan plan = fftwf_plan_many_dft(1, &spectrum->size, spectrum->width, first, NULL, stride,
                                          1, first, NULL, stride, 1, direction, PLANNING);
    if (!plan)
        return refuse_plan(spectrum, err);
#pragma omp parallel for
    for (int y = 0; y < spectrum->size; y++) {
        fftwf_complex *row = (fftwf_complex *)row_at(spectrum, y, 0);
        fftwf_execute_dft(plan, row, row);
    }
    fftwf_destroy_plan(plan);
    return FIRN_OK;
}

static double taper(const firn_spectrum *spectrum, int coordinate)
{
    double angle = FIRN_PI * coordinate / spectrum->size;
    return coordinate == 0 || spectrum->padding == 1 ? 1 : pow(sin(angle) / angle, 2);
}

/* The sections that hold only padding stay zero. */
static firn_status transform_sections(const float *map, const float *gains, firn_spectrum *spectrum,
                                      firn_error *err)
{
    int box = spectrum->box_px, centre = box / 2;
    fftwf_plan plan = fftwf_plan_dft_r2c_2d(spectrum->size, spectrum->size, &spectrum->values->re,
                                            (fftwf_complex *)spectrum->values, PLANNING);
    if (!plan)
        return refuse_plan(spectrum, err);
#pragma omp parallel for
    for (int z = 0; z < box; z++) {
        int section = wrap(spectrum, z - centre);
        for (int y = 0; y < box; y++) {
            const float *from = map + ((int64_t)z * box + y) * box;
            float *to = (float *)row_at(spectrum, wrap(spectrum, y - centre), section);
            for (int x = 0; x < box; x++)
                to[wrap(spectrum, x - centre)] = from[x] * gains[x] * gains[y] * gains[z];
        }
        firn_complex *first = row_at(spectrum, 0, section);
        fftwf_execute_dft_r2c(plan, (float *)first, (fftwf_complex *)first);
    }
    fftwf_destroy_plan(plan);
    return FIRN_OK;
}

static firn_status transform(const float *map, firn_spectrum *spectrum, firn_error *err)
{
    float *gains = NULL;
    FIRN_TRY(FIRN_ALLOCATE(gains, spectrum->box_px, err));
    for (int i = 0; i < spectrum->box_px; i++)
        gains[i] = (float)(1 / taper(spectrum, i - spectrum->box_px / 2));
    firn_status status = transform_sections(map, gains, spectrum, err);
    free(gains);
    return status == FIRN_OK ? transform_along_z(spectrum, FFTW_FORWARD, err) : status;
}

firn_status firn_spectrum_create(const float *map, int box_px, int padding, firn_spectrum *out,
                                 firn_error *err)
{
    int size = box_px * padding;
    *out = (firn_spectrum){box_px, padding, size, size / 2 + 1, NULL};
    firn_status status = FIRN_ALLOCATE(out->values, (int64_t)size * size * out->width, err);
    if (status == FIRN_OK && map)
        status = transform(map, out, err);
    if (status != FIRN_OK)
        firn_spectrum_free(out);
    return status;
}

void firn_spectrum_free(firn_spectrum *spectrum)
{
    free(spectrum->values);
    *spectrum = (firn_spectrum){0};
}

/* Uses up a spectrum without padding. */
static firn_status invert(firn_spectrum *spectrum, float *map, firn_error *err)
{
    FIRN_TRY(transform_along_z(spectrum, FFTW_BACKWARD, err));
    int box = spectrum->box_px, centre = box / 2;
    fftwf_plan plan = fftwf_plan_dft_c2r_2d(box, box, (fftwf_complex *)spectrum->values,
                                            &spectrum->values->re, PLANNING);
    if (!plan)
        return refuse_plan(spectrum, err);
    float scale = (float)pow(box, -3);
#pragma omp parallel for
    for (int z = 0; z < box; z++) {
        int section = wrap(spectrum, z - centre);
        firn_complex *first = row_at(spectrum, 0, section);
        fftwf_execute_dft_c2r(plan, (fftwf_complex *)first, (float *)first);
        for (int y = 0; y < box; y++) {
            const float *from = (float *)row_at(spectrum, wrap(spectrum, y - centre), section);
            for (int x = 0; x < box; x++)
                map[((int64_t)z * box + y) * box + x] = scale * from[wrap(spectrum, x - centre)];
        }
    }
    fftwf_destroy_plan(plan);
    return FIRN_OK;
}

firn_complex firn_spectrum_sample(const firn_spectrum *spectrum, float qx, float qy, float qz)
{
    firn_complex sum = {0, 0};
    float radius = 0.5f * (float)(spectrum->box_px - 1);
    if (qx * qx + qy * qy + qz * qz > radius * radius * 1.000001f)
        return sum;
    /* Only qx >= 0 is stored: the rest are the conjugates of their opposites. */
    float side = qx < 0 ? -1.0f : 1.0f, stretch = side * (float)spectrum->padding;
    float x = stretch * qx, y = stretch * qy, z = stretch * qz;
    int x0 = (int)x, y0 = (int)y - (y < 0), z0 = (int)z - (z < 0);
    float wx = x - (float)x0, wy = y - (float)y0, wz = z - (float)z0;
    for (int dz = 0; dz < 2; dz++) {
        for (int dy = 0; dy < 2; dy++) {
            const firn_complex *pair =
                row_at(spectrum, wrap(spectrum, y0 + dy), wrap(spectrum, z0 + dz)) + x0;
            float weight = (dy ? wy : 1 - wy) * (dz ? wz : 1 - wz);
            sum.re += weight * (pair[0].re + wx * (pair[1].re - pair[0].re));
            sum.im += weight * (pair[0].im + wx * (pair[1].im - pair[0].im));
        }
    }
    sum.im *= side;
    return sum;
}

firn_status firn_map_filter_radially(float *map, int box_px,
                                     double (*gain)(double radius, double parameter),
                                     double parameter, firn_error *err)
{
    firn_spectrum spectrum;
    FIRN_TRY(firn_spectrum_create(map, box_px, 1, &spectrum, err));
#pragma omp parallel for
    for (int z = 0; z < box_px; z++) {
        for (int y = 0; y < box_px; y++) {
            firn_complex *row = row_at(&spectrum, y, z);
            int qy = firn_frequency(y, box_px), qz = firn_frequency(z, box_px);
            for (int x = 0; x < spectrum.width; x++) {
                float factor = (float)gain(sqrt(x * x + qy * qy + qz * qz), parameter);
                row[x] = (firn_complex){factor * row[x].re, factor * row[x].im};
            }
        }
    }
    firn_status status = invert(&spectrum, map, err);
    firn_spectrum_free(&spectrum);
    return status;
}

static void add_rotated_row(const firn_spectrum *padded, const firn_matrix *rotation, int qy,
                            int qz, float weight, firn_complex *row)
{
    const double(*m)[3] = rotation->m;
    for (int x = 0; x <= padded->box_px / 2; x++) {
        firn_complex value =
            firn_spectrum_sample(padded, (float)(m[0][0] * x + m[0][1] * qy + m[0][2] * qz),
                                 (float)(m[1][0] * x + m[1][1] * qy + m[1][2] * qz),
                                 (float)(m[2][0] * x + m[2][1] * qy + m[2][2] * qz));
        row[x].re += weight * value.re;
        row[x].im += weight * value.im;
    }
}

firn_status firn_map_average_rotations(float *map, int box_px, int padding,
                                       const firn_matrix *rotations, int count, firn_error *err)
{
    firn_spectrum padded, mean;
    FIRN_TRY(firn_spectrum_create(map, box_px, padding, &padded, err));
    firn_status status = firn_spectrum_create(NULL, box_px, 1, &mean, err);
    if (status == FIRN_OK) {
#pragma omp parallel for schedule(dynamic)
        for (int z = 0; z < box_px; z++)
            for (int r = 0; r < count; r++)
                for (int y = 0; y < box_px; y++)
                    add_rotated_row(&padded, &rotations[r], firn_frequency(y, box_px),
                                    firn_frequency(z, box_px), 1 / (float)count,
                                    row_at(&mean, y, z));
        status = invert(&mean, map, err);
    }
    firn_spectrum_free(&padded);
    firn_spectrum_free(&mean);
    return status;
}
