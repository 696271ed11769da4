/* The optics groups' fits, in rounds. A round is one pass over a group's particles, which serves
 * its aberrations and its magnification. Each error hides the others in part, and the step in
 * magnification is linear, so a group takes rounds until they change little. The rounds fit freely,
 * and a review then keeps what is more than chance. */
#include "methods/ctf/groups.h"
#include "methods/ctf/pass.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"

enum { MOST_ROUNDS = 8 };

/* With less, a phase that all pixels share is uncertain by more than 0.2 radians. */
#define LEAST_SIGNAL 25

/* An aberration is solved outright, but a step in magnification falls a little short. */
#define SETTLED_ABERRATION_RAD 0.4
#define SETTLED_MAGNIFICATION_RAD 0.03

typedef struct {
    bool done, too_weak;
} standing;

typedef struct {
    firn_study *study;
    int round, group;
    firn_pixel_sums *sums; /* [pixel], of that group */
    standing *standings;   /* [optics group] */
    double (*steps)[2][2]; /* [optics group] */
    firn_group_review review;
} rounds;

/* ---- Sums ---- */

static firn_status add_particles(void *context, int64_t first, int64_t end, firn_error *err)
{
    const rounds *r = context;
    const firn_study *study = r->study;
    const int64_t *ids = study->groups.ids + study->groups.start[r->group];
    firn_pixel_purpose purpose =
        study->request->magnification.wanted ? FIRN_FOR_MAGNIFICATION : FIRN_FOR_ABERRATIONS;
    return firn_study_sum_pixels(study, ids + first, (int)(end - first), study->values, purpose,
                                 r->sums, err);
}

/* Collective. Leaves the study focused on the group. */
static firn_status sum_group(rounds *r, firn_progress *progress, firn_error *err)
{
    firn_study *study = r->study;
    firn_team *team = study->input->team;
    int64_t size = firn_run_size(&study->groups, r->group);
    firn_status status = firn_study_focus(study, r->group, err);
    free(r->sums);
    r->sums = NULL;
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(r->sums, study->pixels.list.count, err);
    FIRN_TRY(firn_ctf_agree(team, status, err));
    FIRN_TRY(firn_study_run(study, &(firn_pass){size, size, add_particles, r, progress}, err));
    team->sum(team, (double *)r->sums, (size_t)study->pixels.list.count * FIRN_PIXEL_SUM_COUNT);
    return FIRN_OK;
}

/* ---- Solving ---- */

/* Says whether a fit has enough signal to be taken, and then records it. One that is more than
 * chance and changes the phases by so much calls for another round. */
static bool judge(const rounds *r, const firn_finding *finding, double settled_rad,
                  const firn_estimates *estimates)
{
    standing *group = &r->standings[r->group];
    int count = finding->unknown_count;
    if (!(finding->signal >= LEAST_SIGNAL)) {
        group->too_weak = true;
        return false;
    }
    group->done &= !(finding->gain > count + 5) || finding->change_rad < settled_rad;
    firn_estimate total = firn_estimate_of(estimates, r->group);
    *total.gain += finding->gain;
    for (int u = 0; u < count; u++)
        total.change[u] += finding->change[u];
    memcpy(total.matrix, finding->matrix, (size_t)count * count * sizeof *total.matrix);
    return true;
}

static firn_status solve_aberration(const rounds *r, bool odd, firn_finding *finding,
                                    firn_error *err)
{
    FIRN_TRY(firn_fit_aberration(r->study, r->sums, odd, finding, err));
    if (judge(r, finding, SETTLED_ABERRATION_RAD, odd ? &r->review.odd : &r->review.even))
        firn_aberration_add(r->study->request, odd, finding->change,
                            &r->study->input->particles->optics[r->group]);
    return FIRN_OK;
}

/* A large odd error turns the signs of the other sums, which then wait for the next round. */
static firn_status solve_group(const rounds *r, firn_error *err)
{
    const firn_ctf_request *request = r->study->request;
    firn_finding finding = {0};
    r->standings[r->group].done = true;
    if (request->odd.wanted)
        FIRN_TRY(solve_aberration(r, true, &finding, err));
    if (!r->standings[r->group].done && finding.change_rad > 0.8 && r->round < MOST_ROUNDS / 2)
        return FIRN_OK;
    if (request->even.wanted)
        FIRN_TRY(solve_aberration(r, false, &finding, err));
    if (!request->magnification.wanted)
        return FIRN_OK;
    finding = firn_fit_magnification(r->study, r->sums);
    if (judge(r, &finding, SETTLED_MAGNIFICATION_RAD, &r->review.magnification))
        firn_magnification_join(finding.change, r->steps[r->group]);
    return FIRN_OK;
}

/* Collective. The leader solves, since hosts need not round alike. */
static firn_status fit_group(rounds *r, firn_progress *progress, firn_error *err)
{
    firn_team *team = r->study->input->team;
    firn_optics_group *group = &r->study->input->particles->optics[r->group];
    FIRN_TRY(sum_group(r, progress, err));
    FIRN_TRY(firn_ctf_agree(team, firn_team_leads(team) ? solve_group(r, err) : FIRN_OK, err));
    firn_optics_group fitted = *group;
    team->broadcast(team, FIRN_LEADER, &fitted, sizeof fitted);
    team->broadcast(team, FIRN_LEADER, &r->standings[r->group], sizeof *r->standings);
    team->broadcast(team, FIRN_LEADER, r->steps[r->group], sizeof *r->steps);
    group->beam_tilt_x_mrad = fitted.beam_tilt_x_mrad;
    group->beam_tilt_y_mrad = fitted.beam_tilt_y_mrad;
    group->odd = fitted.odd;
    group->even = fitted.even;
    firn_group_pixels_release(&r->study->pixels);
    return FIRN_OK;
}

static int64_t waiting_particles(const rounds *r)
{
    int64_t count = 0;
    for (int g = 0; g < r->study->groups.count; g++)
        count += r->standings[g].done ? 0 : firn_run_size(&r->study->groups, g);
    return count;
}

/* Collective. */
static firn_status run_round(rounds *r, firn_error *err)
{
    firn_study *study = r->study;
    const firn_ctf_magnification_request *magnification = &study->request->magnification;
    firn_status status = firn_study_calibrate(study, study->values, err);
    firn_progress progress;
    firn_progress_start(&progress, "Fitting the optics groups", waiting_particles(r));
    memset(r->steps, 0, (size_t)study->groups.count * sizeof *r->steps);
    for (r->group = 0; status == FIRN_OK && r->group < study->groups.count; r->group++)
        if (!r->standings[r->group].done && firn_run_size(&study->groups, r->group) > 0)
            status = fit_group(r, &progress, err);
    firn_progress_finish(&progress);
    if (status != FIRN_OK || !magnification->wanted)
        return status;
    firn_magnification_apply(study, r->steps);
    for (int g = 0; g < study->groups.count; g++)
        firn_magnification_follow(r->review.steps[g], r->steps[g]);
    return FIRN_OK;
}

static void note_weak_groups(const rounds *r)
{
    int count = 0, first = 0;
    for (int g = 0; g < r->study->groups.count; g++)
        if (r->standings[g].too_weak && count++ == 0)
            first = g;
    if (count > 0)
        firn_log_note("%d optics groups have too little signal for a fit, and keep its values; the "
                      "first is group %d",
                      count, first + 1);
}

static firn_status allocate(rounds *r, firn_error *err)
{
    const firn_study *study = r->study;
    FIRN_TRY(FIRN_ALLOCATE(r->standings, study->groups.count, err));
    FIRN_TRY(FIRN_ALLOCATE(r->steps, study->groups.count, err));
    return firn_group_review_open(study, &r->review, err);
}

firn_status firn_study_fit_groups(firn_study *study, firn_error *err)
{
    rounds r = {.study = study};
    firn_status status = firn_ctf_agree(study->input->team, allocate(&r, err), err);
    for (; status == FIRN_OK && r.round < MOST_ROUNDS && waiting_particles(&r) > 0; r.round++)
        status = run_round(&r, err);
    if (status == FIRN_OK)
        status = firn_group_review_conclude(study, &r.review, err);
    if (status == FIRN_OK)
        note_weak_groups(&r);
    firn_group_review_close(&r.review);
    free(r.steps);
    free(r.standings);
    free(r.sums);
    return status;
}
