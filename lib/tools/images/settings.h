/* The work of firn_image_handler: read images, add them up, report on them, edit and write them. */
#ifndef FIRN_TOOLS_IMAGES_SETTINGS_H
#define FIRN_TOOLS_IMAGES_SETTINGS_H

#include "tools/images/edit.h"
#include "tools/images/output.h"
#include "tools/program/program.h"

/* Names may be NULL, and a number that is not positive is off. */
typedef struct {
    firn_common_args common;
    const char *input, *output;
    double pixel_angstrom;        /* in place of the input's, for the work */
    double header_pixel_angstrom; /* in place of the output's */
    bool replace_non_finite;
    double replacement;

    bool average;
    int first_frame, last_frame, frames_per_sum; /* frames count from 1 */

    bool statistics, centre_of_mass, power;

    const char *operand_names[FIRN_OPERAND_COUNT], *symmetry_name;
    firn_edits edits; /* without the operands and the symmetry, which these names give */
    firn_image_output_style style;
} firn_handler_settings;

/* Works on as many small images at once as there are OpenMP threads, or on one large one with all
 * of them. The results do not depend on their number. */
extern const firn_program firn_image_handler_program;

#endif
