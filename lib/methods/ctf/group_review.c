/* After the free fits of the optics groups: what is kept of them, and the log of that. */
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "methods/ctf/fit.h"
#include "methods/ctf/groups.h"

enum { LOGGED_GROUPS = 20 };

firn_status firn_group_review_open(const firn_study *study, firn_group_review *review,
                                   firn_error *err)
{
    const firn_ctf_request *request = study->request;
    const firn_blocks none = {0};
    int64_t count = study->groups.count;
    FIRN_TRY(FIRN_ALLOCATE(review->listed, count, err));
    memcpy(review->listed, study->input->particles->optics, (size_t)count * sizeof *review->listed);
    FIRN_TRY(FIRN_ALLOCATE(review->steps, count, err));
    FIRN_TRY(
        firn_estimates_create(request->odd.wanted ? firn_aberration_blocks(request, true) : none,
                              count, &review->odd, err));
    FIRN_TRY(
        firn_estimates_create(request->even.wanted ? firn_aberration_blocks(request, false) : none,
                              count, &review->even, err));
    return firn_estimates_create(request->magnification.wanted ? firn_magnification_blocks() : none,
                                 count, &review->magnification, err);
}

void firn_group_review_close(firn_group_review *review)
{
    free(review->odd.numbers);
    free(review->even.numbers);
    free(review->magnification.numbers);
    free(review->steps);
    free(review->listed);
}

/* ---- The log ---- */

static void log_group(const firn_study *study, const firn_group_review *review, int g)
{
    const firn_ctf_request *request = study->request;
    const firn_optics_group *group = &study->input->particles->optics[g], *old = &review->listed[g];
    double finest = firn_study_finest_frequency(study);
    firn_text text = {0};
    if (request->odd.wanted)
        firn_text_printf(&text, " beam tilt (%.3f, %.3f) mrad, changed by %.3f;",
                         group->beam_tilt_x_mrad, group->beam_tilt_y_mrad,
                         hypot(group->beam_tilt_x_mrad - old->beam_tilt_x_mrad,
                               group->beam_tilt_y_mrad - old->beam_tilt_y_mrad));
    if (request->odd.wanted && request->odd.order >= 3)
        firn_text_printf(
            &text, " other odd aberrations changed by %.2f rad rms;",
            firn_aberration_rms_rad(request, true, firn_estimate_of(&review->odd, g).kept, finest));
    if (request->even.wanted)
        firn_text_printf(&text, " even aberrations changed by %.2f rad rms;",
                         firn_aberration_rms_rad(request, false,
                                                 firn_estimate_of(&review->even, g).kept, finest));
    if (request->magnification.wanted) {
        firn_geometry change = {0};
        for (int i = 0; i < 4; i++)
            change.magnification[i / 2][i % 2] = (i / 2 == i % 2) + review->steps[g][i / 2][i % 2];
        firn_stretch now = firn_ctf_stretch(&group->geometry), by = firn_ctf_stretch(&change);
        firn_text_printf(&text, " anisotropy %.3f%%, changed by %.3f; size changed by %.3f%%;",
                         100 * now.anisotropy, 100 * by.anisotropy, 100 * (by.mean - 1));
    }
    if (text.length > 0)
        firn_log_line(" CTF refinement: optics group %d:%.*s", g + 1, (int)text.length - 1,
                      firn_text_string(&text));
    firn_text_free(&text);
}

static void log_groups(const firn_study *study, const firn_group_review *review)
{
    const firn_particles *particles = study->input->particles;
    int resized = 0, first = 0;
    for (int g = 0; g < particles->optics_count; g++) {
        if (g < LOGGED_GROUPS)
            log_group(study, review, g);
        if (fabs(firn_ctf_stretch(&particles->optics[g].geometry).mean - 1) > 0.005 && !resized++)
            first = g;
    }
    if (resized > 0 && study->request->magnification.wanted)
        firn_log_warning("the mean magnification of %d optics groups is off by more than 0.5%%, so "
                         "check their pixel sizes; that of group %d is %.4f",
                         resized, first + 1,
                         firn_ctf_stretch(&particles->optics[first].geometry).mean);
}

/* ---- What is kept ---- */

/* Collective. The leader has done the fits, and decides. */
static firn_status shrink(firn_team *team, const firn_estimates *estimates, firn_error *err)
{
    firn_status status = firn_team_leads(team) ? firn_estimates_shrink(estimates, err) : FIRN_OK;
    FIRN_TRY(firn_ctf_agree(team, status, err));
    team->broadcast(team, FIRN_LEADER, estimates->numbers,
                    firn_estimates_length(estimates) * sizeof(double));
    return FIRN_OK;
}

firn_status firn_group_review_conclude(firn_study *study, firn_group_review *review,
                                       firn_error *err)
{
    const firn_ctf_request *request = study->request;
    firn_team *team = study->input->team;
    for (int g = 0; g < review->magnification.unit_count; g++)
        firn_magnification_split(review->steps[g],
                                 firn_estimate_of(&review->magnification, g).change);
    FIRN_TRY(shrink(team, &review->odd, err));
    FIRN_TRY(shrink(team, &review->even, err));
    FIRN_TRY(shrink(team, &review->magnification, err));

    firn_study_read_values(study);
    firn_group_pixels_release(&study->pixels);
    for (int g = 0; g < study->groups.count; g++) {
        firn_optics_group *group = &study->input->particles->optics[g];
        *group = review->listed[g];
        if (request->odd.wanted)
            firn_aberration_add(request, true, firn_estimate_of(&review->odd, g).kept, group);
        if (request->even.wanted)
            firn_aberration_add(request, false, firn_estimate_of(&review->even, g).kept, group);
        if (request->magnification.wanted)
            firn_magnification_join(firn_estimate_of(&review->magnification, g).kept,
                                    review->steps[g]);
    }
    if (request->magnification.wanted)
        firn_magnification_apply(study, review->steps);
    log_groups(study, review);
    return FIRN_OK;
}
