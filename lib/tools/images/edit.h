/* The changes that firn_image_handler makes to one image or map after another. */
#ifndef FIRN_TOOLS_IMAGES_EDIT_H
#define FIRN_TOOLS_IMAGES_EDIT_H

#include "geometry/symmetry.h"
#include "tools/images/density.h"
#include "volume/filter.h"

typedef enum {
    FIRN_MULTIPLY,
    FIRN_DIVIDE,
    FIRN_ADD,
    FIRN_SUBTRACT,
    FIRN_ARITHMETIC_COUNT,
    FIRN_SCALE_MASK = FIRN_ARITHMETIC_COUNT, /* weighs the fit of what is subtracted */
    FIRN_AMPLITUDES,                         /* gives its mean amplitude in each shell */
    FIRN_CORRELATE,                          /* for a report */
    FIRN_OPERAND_COUNT,
} firn_operand;

/* In the order of application. A size or a resolution that is not positive is off. */
typedef struct {
    double constants[FIRN_ARITHMETIC_COUNT];
    firn_density operands[FIRN_OPERAND_COUNT]; /* without values if unused */
    bool fit_subtracted;

    double randomise_angstrom, bfactor_angstrom2, blob_angstrom;
    double lowpass_angstrom, highpass_angstrom;
    int edge_shells;
    int filter_axis; /* 1, 2, 3 for a low-pass along x, y, z only; otherwise 0 */

    bool flip[3], invert_hand, flip_diagonal, flip_other_diagonal;
    bool centre_mass;
    double shift_px[3];
    double new_pixel_angstrom;
    int new_box_px;
    firn_symmetry *symmetry; /* or NULL */
    double highest, lowest;  /* infinite if off */
} firn_edits;

/* What one thread keeps from image to image. Start from {0}. */
typedef struct {
    firn_density spare;
    firn_fourier *from, *to;
    firn_filter filter;
    int filter_dimensions;
    double filter_pixel_angstrom;
    double *wanted_amplitudes;
} firn_editor;

void firn_editor_release(firn_editor *editor);

/* Whether anything would change. */
bool firn_edits_any(const firn_edits *edits);

/* What a user wants to know of an edit. */
typedef struct {
    double subtracted_scale;
    firn_vector centre_of_mass_px;
    int64_t zero_divisors; /* pixels that were set to zero for that reason */
} firn_edit_findings;

/* Edits in place. The number keys the random phases. Errors do not name the image. */
FIRN_NODISCARD firn_status firn_edit(const firn_edits *edits, firn_editor *editor, int64_t number,
                                     firn_density *density, firn_edit_findings *findings,
                                     firn_error *err);

/* Fails unless an operand has the extent of the image. */
FIRN_NODISCARD firn_status firn_operand_check(const firn_density *operand,
                                              const firn_density *density, firn_error *err);

/* Two of the steps of firn_edit, and whether the first has anything to do. */
bool firn_edits_filter(const firn_edits *edits);
FIRN_NODISCARD firn_status firn_edit_filter(const firn_edits *edits, firn_editor *editor,
                                            int64_t number, firn_density *density, firn_error *err);
FIRN_NODISCARD firn_status firn_edit_rescale(double pixel_angstrom, firn_editor *editor,
                                             firn_density *density, firn_error *err);

#endif
