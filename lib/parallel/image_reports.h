/* What all ranks together have found in the images that they read. */
#ifndef FIRN_PARALLEL_IMAGE_REPORTS_H
#define FIRN_PARALLEL_IMAGE_REPORTS_H

#include "io/images/contrast.h"
#include "io/images/images.h"
#include "parallel/team.h"

/* Collective. See firn_images_report_backgrounds. */
static inline void firn_team_report_backgrounds(firn_team *team, firn_images *images, bool warns)
{
    firn_backgrounds sums = firn_images_backgrounds(images);
    team->sum(team, (double *)&sums, sizeof sums / (sizeof(double)));
    firn_images_report_backgrounds(images, &sums, warns);
}

/* Collective, with one outcome. Adds up the ranks' scores in place, for firn_contrast_check. */
FIRN_NODISCARD static inline firn_status
firn_team_check_contrast(firn_team *team, const firn_particles *particles, firn_contrast *stacks,
                         const char *subject, firn_error *err)
{
    team->sum(team, (double *)stacks,
              (size_t)particles->stack_count * (sizeof *stacks / (sizeof(double))));
    return team->agree(team, "checking the contrast",
                       firn_contrast_check(particles, stacks, subject, err), err);
}

#endif
