/* MRC and STAR files made byte by byte, without the code under test. */
#ifndef FIRN_TESTS_IO_FIXTURES_H
#define FIRN_TESTS_IO_FIXTURES_H

#include "io/particles/particles.h"
#include "tests/support/draws.h"
#include "tests/support/files.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct {
    int size[3], mode; /* columns, rows, sections */
    int axes[3];       /* all 0 leaves them unset */
    int extended_bytes;
    float pixel_angstrom;
    bool big_endian, gzipped;
    int missing_bytes; /* at the end */
} mrc_layout;

static inline void put_bytes(unsigned char *to, uint32_t value, int width, bool big_endian)
{
    for (int i = 0; i < width; i++)
        to[big_endian ? width - 1 - i : i] = (unsigned char)(value >> 8 * i);
}

static inline uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* For zero and for normal numbers that 16 bits hold exactly. */
static inline uint32_t half_bits(float value)
{
    int exponent = 0;
    float fraction = frexpf(fabsf(value), &exponent);
    return value == 0 ? 0
                      : (value < 0 ? 0x8000U : 0) | (uint32_t)(exponent + 14) << 10 |
                            ((uint32_t)(fraction * 2048) - 1024);
}

/* Writes count values in the order given, which need not be as many as the header claims. */
static inline void write_mrc(const char *path, mrc_layout layout, const float *values, int count)
{
    int width = layout.mode == 2 ? 4 : layout.mode == 0 || layout.mode == 101 ? 1 : 2;
    size_t start = 1024 + (size_t)(layout.extended_bytes > 0 ? layout.extended_bytes : 0);
    size_t size = start + (size_t)(layout.mode == 101 ? count / 2 : count * width);
    unsigned char *bytes = calloc(size + 1, 1);
    assert_that(bytes);
    uint32_t words[24] = {[3] = (uint32_t)layout.mode, [23] = (uint32_t)layout.extended_bytes};
    for (int i = 0; i < 3; i++) {
        words[i] = words[7 + i] = (uint32_t)layout.size[i];
        words[10 + i] = float_bits(layout.pixel_angstrom * (float)layout.size[i]);
        words[16 + i] = (uint32_t)layout.axes[i];
    }
    for (int i = 0; i < COUNT(words); i++)
        put_bytes(bytes + 4 * i, words[i], 4, layout.big_endian);
    memset(bytes + 1024, 0xff, start - 1024);
    for (int i = 0; i < count; i++) {
        uint32_t bits = layout.mode == 2    ? float_bits(values[i])
                        : layout.mode == 12 ? half_bits(values[i])
                                            : (uint32_t)(int32_t)values[i];
        if (layout.mode == 101)
            bytes[start + (size_t)i / 2] |= (unsigned char)(bits << 4 * (i % 2));
        else
            put_bytes(bytes + start + (size_t)i * (size_t)width, bits, width, layout.big_endian);
    }
    (layout.gzipped ? firn_test_write_gzipped
                    : firn_test_write_bytes)(path, bytes, size - (size_t)layout.missing_bytes);
    free(bytes);
}

/* Any value of the mode's whole range, or for floats one that 16 bits hold. */
static inline float draw_value(firn_test_draws *draws, int mode)
{
    switch (mode) {
    case 0:
        return (float)(firn_test_below(draws, 256) - 128);
    case 1:
        return (float)(firn_test_below(draws, 65536) - 32768);
    case 6:
        return (float)firn_test_below(draws, 65536);
    case 101:
        return (float)firn_test_below(draws, 16);
    default:
        return (float)(firn_test_below(draws, 3549) - 1774) / 1024; /* deviation 1 */
    }
}

/* One optics group of box 8, and the start of the particles' loop. */
#define OPTICS_LABELS                                                                              \
    "data_optics\nloop_\n_rlnOpticsGroup\n_rlnImagePixelSize\n_rlnImageSize\n_rlnVoltage\n"        \
    "_rlnSphericalAberration\n_rlnAmplitudeContrast\n"
#define OPTICS OPTICS_LABELS "1 2.0 8 300 2.7 0.1\n"
#define PARTICLES "data_particles\nloop_\n_rlnImageName\n_rlnOpticsGroup\n"
enum { FIRST_ROW_LINE = 14 }; /* after OPTICS PARTICLES */

static inline firn_particles *load_with(const char *text, firn_particles_options options)
{
    firn_error err;
    firn_particles *particles = NULL;
    firn_test_write_text("in.star", text);
    assert_ok(firn_particles_load("in.star", &options, &particles, &err), &err);
    assert_that(particles);
    return particles;
}

static inline firn_particles *load(const char *text)
{
    return load_with(text, (firn_particles_options){0});
}

#endif
