/* Finding the rigid motion, in either hand, that lays a map on a reference.
 *
 * The search maximises their correlation at a sample of the smaller particle's voxels: first over
 * trial orientations of blurred maps, and then by ever smaller steps on sharper ones. Grey scales,
 * boxes and pixel sizes may differ. It uses the caller's OpenMP threads, whose number does not
 * change the result. firn_map_move makes the aligned map. */
#ifndef FIRN_VOLUME_ALIGNMENT_FIT_H
#define FIRN_VOLUME_ALIGNMENT_FIT_H

#include "volume/alignment/motion.h"

typedef enum {
    /* All orientations, from the centres of mass. For two maps of one particle. */
    FIRN_FIT_TURNS,
    /* If that fits poorly, all shifts too, which takes several times as long. One map may then
     * show only a part of the other. */
    FIRN_FIT_TURNS_AND_SHIFTS,
    /* The optimum next to how the maps lie, some 20 degrees away at most. The hand is kept. */
    FIRN_FIT_NEARBY,
} firn_fit_range;

/* {0} is a good search. */
typedef struct {
    firn_fit_range range;
    bool keeps_hand;
    double finest_angstrom; /* if positive, finer detail is not used */
} firn_fit_search;

/* Among fits that are as good, as those of a symmetric map are, the one next to how the maps lie is
 * preferred, and then one that keeps the hand. */
typedef struct {
    firn_map_motion motion;
    bool mirrored;
    /* Of the features (radial.h) of the two maps, both blurred to judged_angstrom. The second is
     * that of the best fit in the other hand, or NAN if that was not searched. */
    double correlation, other_hand_correlation;
    double judged_angstrom;
} firn_fit;

/* A map without features is FIRN_BAD_INPUT. Checks for requests to stop. */
FIRN_NODISCARD firn_status firn_fit_find(const float *map, firn_map_grid grid,
                                         const float *reference, firn_map_grid reference_grid,
                                         const firn_fit_search *search, firn_fit *out,
                                         firn_error *err);

#endif
