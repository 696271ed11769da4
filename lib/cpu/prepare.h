/* From a raw image to the pixels that both passes and back-projection read. */
#ifndef FIRN_CPU_PREPARE_H
#define FIRN_CPU_PREPARE_H

#include "cpu/setup/setup.h"
#include "fourier/fft.h"

typedef struct {
    float *inside, *background; /* as in firn_mask_value */
    double background_area;
} firn_mask;

/* Real images are stored with their centre at index 0, which puts the phase origin there. */
typedef struct {
    const firn_search_setup *setup;
    const firn_fft *plans;
    firn_mask mask;  /* without a tube */
    int outer_count; /* the pixels of S(box) beyond the plane */
    int32_t *outer_source, *outer_shell;
} firn_preparation;

typedef struct {
    const firn_preparation *preparation;
    float *raw, *raw_inserted; /* the caller reads the images into these */
    const float *transfer;     /* NULL, or by pixel of the plane what stands in for the CTF */
    firn_mask tube_mask;
    float *unmasked, *masked;
    firn_complex *unmasked_spectrum, *masked_spectrum;
    firn_pixel_operand *operands; /* the result, by pixel of the plane, not yet times its match */
} firn_preparer;

/* Makes the plans again if the box has changed. */
FIRN_NODISCARD firn_status firn_preparation_plan(const firn_search_setup *setup, firn_fft *plans,
                                                 firn_preparation *preparation, firn_error *err);

void firn_preparer_carve(const firn_preparation *preparation, firn_carver *carver,
                         firn_preparer *preparer);

/* Fills in the operands, and the member's shell power, constant and first tile_count tiles. */
void firn_prepare(firn_preparer *preparer, int tile_count, firn_group_member *member);

/* The CTF at the pixels of one tile of the plane. */
void firn_tile_ctf(const firn_kernels *kernels, const firn_imaging *imaging, int group,
                   const firn_ctf *ctf, int tile, float values[FIRN_TILE]);

#endif
