/* Stacks whose contrast is opposite to a map's, from a score for each of some of their images. A
 * score is positive where the image goes with the map. */
#ifndef FIRN_IO_IMAGES_CONTRAST_H
#define FIRN_IO_IMAGES_CONTRAST_H

#include "io/particles/particles.h"

/* So many images of a stack are enough. */
enum { FIRN_CONTRAST_IMAGES = 64 };

/* Of one stack. Ranks may add theirs field by field. */
typedef struct {
    double count, sum, squares;
} firn_contrast;

/* Any thread may call these two. */
bool firn_contrast_wants_more(const firn_contrast *stack);
void firn_contrast_add(firn_contrast *stack, double score);

typedef struct {
    double mean, error; /* the standard error of the mean; infinite below two scores */
} firn_contrast_mean;

firn_contrast_mean firn_contrast_overall(const firn_contrast *stacks, int32_t stack_count);

/* Sets opposite[stack] where the scores are negative beyond chance, and at least half as large as
 * in the average stack. If those hold under 1% of the particles, as a few micrographs of
 * false picks may, both limits are stricter. False if there is none. */
bool firn_contrast_find_opposite(const firn_particles *particles, const firn_contrast *stacks,
                                 bool *opposite);

/* Always fails. `subject` completes "opposite to that of ...". opposite is NULL for all stacks. */
FIRN_NODISCARD firn_status firn_contrast_refuse(const firn_particles *particles,
                                                const bool *opposite, const char *subject,
                                                firn_error *err);

/* Fails if some stacks are opposite, or all of them together. For scores at known poses. */
FIRN_NODISCARD firn_status firn_contrast_check(const firn_particles *particles,
                                               const firn_contrast *stacks, const char *subject,
                                               firn_error *err);

#endif
