/* Private to lib/methods/ctf: the fits of one optics group, from sums over its particles. */
#ifndef FIRN_METHODS_CTF_GROUPS_H
#define FIRN_METHODS_CTF_GROUPS_H

#include "methods/ctf/observer.h"

/* At one pixel. Y is the other half's slice, G its slope, Z the own half's slice, and D the
 * derivative of C by its phase. */
typedef struct {
    double cross_re, cross_im; /* C X conj Y */
    double power;              /* C^2 |Y|^2 */
    double turned_cross;       /* D Re(X conj Y) */
    double turned_power;       /* D^2 |Y|^2 */
    double mixed_power;        /* C D |Y|^2 */
    double pull[2];            /* C Re((X - own_gain C Z) conj G) */
    double stiffness[3];       /* C^2 Re(G conj G), for xx, xy and yy */
} firn_pixel_sums;

/* What a fit has found. */
typedef struct {
    double gain;       /* in cost */
    double signal;     /* the cost's curvature in a phase that all pixels share */
    double change_rad; /* of the phases, as a root mean square */
    int unknown_count;
} firn_finding;

/* The observer is focused on the group that the sums belong to. Adds the odd or the even error
 * to what *group holds. */
FIRN_NODISCARD firn_status firn_fit_aberration(const firn_observer *observer,
                                               const firn_pixel_sums *sums, bool odd,
                                               firn_optics_group *group, firn_finding *finding,
                                               firn_error *err);

/* One Gauss-Newton step: the frequency is to be multiplied by the identity plus `step`. */
firn_finding firn_fit_magnification(const firn_observer *observer, const firn_pixel_sums *sums,
                                    double step[2][2]);

/* Takes the turns out of the steps, [optics group], and the particles' mean change of size. */
void firn_magnification_keep_size(const firn_study *study, double (*steps)[2][2]);

/* Takes each group's step, and changes its particles' defoci so that their Thon rings stay. */
void firn_magnification_apply(firn_study *study, double (*steps)[2][2]);

#endif
