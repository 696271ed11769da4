/* Private to lib/methods/ctf: the fits of one optics group, from sums over its particles. */
#ifndef FIRN_METHODS_CTF_GROUPS_H
#define FIRN_METHODS_CTF_GROUPS_H

#include "methods/ctf/shrinkage.h"
#include "methods/ctf/study.h"

/* What a fit has found. */
typedef struct {
    double gain;       /* in cost */
    double signal;     /* the cost's curvature in a phase that all pixels share */
    double change_rad; /* of the phases, as a root mean square */
    int unknown_count;
    double change[FIRN_MOST_UNKNOWNS];
    double matrix[FIRN_MOST_UNKNOWNS * FIRN_MOST_UNKNOWNS]; /* as in firn_estimate */
} firn_finding;

/* ---- aberrations.c: the unknowns are the sizes of the odd or the even terms of the request ----
 */

firn_blocks firn_aberration_blocks(const firn_ctf_request *request, bool odd);

/* The study is focused on the group that the sums belong to. */
FIRN_NODISCARD firn_status firn_fit_aberration(const firn_study *study, const firn_pixel_sums *sums,
                                               bool odd, firn_finding *finding, firn_error *err);

void firn_aberration_add(const firn_ctf_request *request, bool odd, const double *sizes,
                         firn_optics_group *group);

/* Of the phase up to a frequency in 1/A, without the beam tilt and its shift. */
double firn_aberration_rms_rad(const firn_ctf_request *request, bool odd, const double *sizes,
                               double frequency);

/* ---- magnification.c: a step multiplies the frequency by the identity plus that matrix ---- */

/* The unknowns are a step's turn, its change of size and the two parts of its anisotropy. */
firn_blocks firn_magnification_blocks(void);
void firn_magnification_split(double step[2][2], double parts[4]);
void firn_magnification_join(const double parts[4], double step[2][2]);

/* One Gauss-Newton step. */
firn_finding firn_fit_magnification(const firn_study *study, const firn_pixel_sums *sums);

/* Takes each group's step, [optics group], and changes its particles' defoci so that their Thon
 * rings stay. If the request says so, the steps first lose their turns and the particles' mean
 * change of size. */
void firn_magnification_apply(firn_study *study, double (*steps)[2][2]);

/* Makes *total the step that takes it and then `step`. */
void firn_magnification_follow(double total[2][2], double step[2][2]);

/* ---- group_review.c ---- */

/* The groups as they were listed, and what the rounds have made of them. Only the leader's
 * estimates are filled in. */
typedef struct {
    firn_optics_group *listed;
    firn_estimates odd, even, magnification;
    double (*steps)[2][2]; /* [optics group]: all steps in magnification, as one */
} firn_group_review;

/* *review starts as {0}, and is closed also after a failure. */
FIRN_NODISCARD firn_status firn_group_review_open(const firn_study *study,
                                                  firn_group_review *review, firn_error *err);

void firn_group_review_close(firn_group_review *review);

/* Collective. Gives the groups their listed values plus what is kept of the changes, and logs it.
 */
FIRN_NODISCARD firn_status firn_group_review_conclude(firn_study *study, firn_group_review *review,
                                                      firn_error *err);

#endif
