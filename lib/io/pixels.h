/* Single passes over many pixels, at the speed of memory: conversion and statistics. */
#ifndef FIRN_IO_PIXELS_H
#define FIRN_IO_PIXELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The values are MRC's modes. */
typedef enum {
    FIRN_PIXEL_INT8 = 0,
    FIRN_PIXEL_INT16 = 1,
    FIRN_PIXEL_FLOAT32 = 2,
    FIRN_PIXEL_UINT16 = 6,
    FIRN_PIXEL_FLOAT16 = 12,
    FIRN_PIXEL_UINT4 = 101, /* low nibble first; counts must be even */
} firn_pixel_type;

typedef struct {
    firn_pixel_type type;
    bool swapped; /* the byte order is not this machine's */
} firn_pixel_format;

size_t firn_pixels_bytes(firn_pixel_format format, size_t count);

/* The place at the end of `values` to read stored pixels to, so that they can be decoded in place.
 */
void *firn_pixels_landing(firn_pixel_format format, size_t count, float *values);

/* stored is either apart from values or at their firn_pixels_landing. */
void firn_pixels_decode(firn_pixel_format format, const void *stored, size_t count, float *values);

/* Rounds to the nearest, ties to even. Values of 65520 and beyond become infinite. */
void firn_pixels_encode_float16(const float *values, size_t count, uint16_t *halves);

/* Meaningful only if `finite`, which values whose squares overflow a float also clear. */
typedef struct {
    bool finite;
    float minimum, maximum;
    double mean, deviation;
    double marked_mean, marked_deviation; /* of the marked pixels; 0 if there are none */
} firn_pixel_statistics;

/* marks holds 0 or 1 for each pixel, or is NULL. count is positive. */
firn_pixel_statistics firn_pixels_measure(const float *values, const uint8_t *marks, size_t count);

/* The statistics of two sets of pixels together, without marks. The first may be empty. */
firn_pixel_statistics firn_pixels_merge(const firn_pixel_statistics *first, size_t first_count,
                                        const firn_pixel_statistics *second, size_t second_count);

/* The index of the first value that is not finite, or count. */
size_t firn_pixels_find_non_finite(const float *values, size_t count);

#endif
