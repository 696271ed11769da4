/* PNG pictures, 8 bits a channel. Any thread may encode. */
#ifndef FIRN_IO_PNG_H
#define FIRN_IO_PNG_H

#include <stdint.h>

#include "base/text.h"

typedef struct {
    int width, height;
    int channels;          /* 1 for grey; 3 for red, green and blue, interleaved */
    const uint8_t *pixels; /* the top row first, without gaps; borrowed */
} firn_picture;

/* *bytes starts as {0}. The caller frees it; it is empty on failure. */
FIRN_NODISCARD firn_status firn_png_encode(const firn_picture *picture, firn_text *bytes,
                                           firn_error *err);

/* Atomic. */
FIRN_NODISCARD firn_status firn_png_write(const char *path, const firn_picture *picture,
                                          firn_error *err);

#endif
