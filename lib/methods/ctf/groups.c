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
    firn_observer *observer; /* for the pixels of the group whose sums are being solved */
    int64_t capacity;
    firn_pixel_sums *sums; /* [thread][capacity] */
    standing *standings;   /* [optics group] */
    double (*steps)[2][2]; /* [optics group] */
    firn_group_review review;
} rounds;

/* ---- Sums ---- */

static void add_aberration_sums(const firn_observer *o, const firn_complex *slice,
                                firn_pixel_sums *sums)
{
    for (int i = 0; i < o->count; i++) {
        firn_complex x = o->image[i], y = slice[i];
        float c = o->sine[i], d = o->cosine[i], cross = firn_inner(x, y), power = firn_inner(y, y);
        sums[i].cross_re += c * cross;
        sums[i].cross_im += c * (x.im * y.re - x.re * y.im);
        sums[i].power += c * c * power;
        sums[i].turned_cross += d * cross;
        sums[i].turned_power += d * d * power;
        sums[i].mixed_power += c * d * power;
    }
}

/* The observer holds the slopes. */
static void add_magnification_sums(firn_observer *o, int64_t id, firn_pixel_sums *sums)
{
    const double *own_gain = o->study->calibration.own_gain;
    const firn_complex *along_x = o->slices[1], *along_y = o->slices[2], *own = o->slices[3];
    firn_observer_slice(o, id, true, o->slices[3]);
    for (int i = 0; i < o->count; i++) {
        float c = o->sine[i], factor = (float)own_gain[o->shell[i]] * c;
        firn_complex rest = {o->image[i].re - factor * own[i].re,
                             o->image[i].im - factor * own[i].im};
        sums[i].pull[0] += c * firn_inner(rest, along_x[i]);
        sums[i].pull[1] += c * firn_inner(rest, along_y[i]);
        sums[i].stiffness[0] += c * c * firn_inner(along_x[i], along_x[i]);
        sums[i].stiffness[1] += c * c * firn_inner(along_x[i], along_y[i]);
        sums[i].stiffness[2] += c * c * firn_inner(along_y[i], along_y[i]);
    }
}

static firn_status add_particle(void *context, firn_observer *o, int thread, int64_t item,
                                firn_error *err)
{
    const rounds *r = context;
    const firn_study *study = r->study;
    int64_t id = study->groups.ids[study->groups.start[r->group] + item];
    firn_pixel_sums *sums = r->sums + thread * r->capacity;
    FIRN_TRY(firn_observer_read(o, id, err));
    firn_observer_ctf(o, &study->values[id], true);
    if (study->request->magnification.wanted) {
        firn_observer_slopes(o, id, o->slices);
        add_magnification_sums(o, id, sums);
    } else {
        firn_observer_slice(o, id, false, o->slices[0]);
    }
    add_aberration_sums(o, o->slices[0], sums);
    return FIRN_OK;
}

/* Collective. Leaves the group's sums in those of the first thread, and the observer focused. */
static firn_status sum_group(rounds *r, firn_progress *progress, firn_error *err)
{
    firn_study *study = r->study;
    firn_team *team = study->input->team;
    int64_t size = firn_run_size(&study->groups, r->group);
    size_t length = (size_t)r->capacity * (sizeof *r->sums / sizeof(double));
    double *all = (double *)r->sums;
    memset(all, 0, study->thread_count * length * sizeof *all);
    FIRN_TRY(firn_study_run(study, &(firn_pass){size, size, add_particle, r, progress}, err));
    for (int t = 1; t < study->thread_count; t++)
        for (size_t i = 0; i < length; i++)
            all[i] += all[t * length + i];
    team->sum(team, all, length);
    r->observer->group = -1; /* its optics may have changed since the last round */
    return firn_ctf_agree(team, firn_observer_focus(r->observer, r->group, err), err);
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
    FIRN_TRY(firn_fit_aberration(r->observer, r->sums, odd, finding, err));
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
    finding = firn_fit_magnification(r->observer, r->sums);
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
    FIRN_TRY(firn_observer_create(study, &r->observer, err));
    r->capacity = r->observer->capacity;
    FIRN_TRY(FIRN_ALLOCATE(r->sums, study->thread_count * r->capacity, err));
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
    firn_observer_free(r.observer);
    free(r.steps);
    free(r.standings);
    free(r.sums);
    return status;
}
