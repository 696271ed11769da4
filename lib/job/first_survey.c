#include "job/first_survey.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "io/images/contrast.h"
#include "io/particles/tilt_stacks.h"
#include "job/radial_profile.h"

/* The first look shares about so many images among the stacks; fewer do if it only compares them.
 */
enum { IMAGE_BUDGET = 2000, SMALL_BUDGET = 128, FEWEST_IMAGES = 4, MOST_IMAGES = 256 };

#define CERTAINTY 4.0 /* standard errors */

/* Profiles that correlate less are of different things, and say nothing about contrast. */
#define LIKENESS 0.5

/* Preferred views, empty images and a reference of a part change the gain by less than this. */
#define GREY_SCALE_TOLERANCE 2.0

typedef struct {
    int64_t first, count; /* its rows in the file order */
    firn_radial_profile sum;
    firn_status status;
} stack_survey;

typedef struct {
    const firn_dataset *data;
    const firn_model_shape *shape;
    firn_radial_profile expected;
    stack_survey *stacks;
    firn_contrast *gains; /* [stack]: of each image over the expected profile */
    bool *opposite;       /* [stack] */
    char subject[512];    /* what the expected profile is of */
} survey;

/* ---- Reading ---- */

static firn_status list_stacks(survey *s, firn_error *err)
{
    const firn_particles *particles = s->data->particles;
    FIRN_TRY(FIRN_ALLOCATE(s->stacks, particles->stack_count, err));
    FIRN_TRY(FIRN_ALLOCATE(s->gains, particles->stack_count, err));
    FIRN_TRY(FIRN_ALLOCATE(s->opposite, particles->stack_count, err));
    for (int64_t i = 0; i < particles->count; i++) {
        stack_survey *stack = &s->stacks[particles->stack[particles->file_order[i]]];
        if (stack->count++ == 0)
            stack->first = i;
    }
    return FIRN_OK;
}

static void release(survey *s)
{
    free(s->stacks);
    free(s->gains);
    free(s->opposite);
}

/* Replaces what is known of a stack by `wanted` of its images, evenly spread. */
static firn_status read_stack(const survey *s, int32_t index, int64_t wanted, firn_error *err)
{
    const firn_particles *particles = s->data->particles;
    stack_survey *stack = &s->stacks[index];
    int64_t first_id = particles->file_order[stack->first], last = -1;
    int64_t length = particles->tilts ? firn_observation_count(particles, first_id) : stack->count;
    int64_t count = wanted < length ? wanted : length;
    int64_t widest = 2 * (int64_t)s->data->largest_shell_count;
    float *image = NULL;
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(FIRN_ALLOCATE(image, widest * widest, err));
    stack->sum = (firn_radial_profile){0};
    s->gains[index] = (firn_contrast){0};
    firn_status status = FIRN_OK;
    for (int64_t i = 0; i < count; i++) {
        int64_t place = i * length / count;
        int64_t id = particles->tilts ? first_id : particles->file_order[stack->first + place];
        int k = particles->tilts ? (int)((place + index) % length) : 0;
        if (!particles->tilts &&
            particles->original[id] == last) /* a copy is no further evidence */
            continue;
        last = particles->original[id];
        status = firn_images_read_observation(s->data->images, id, k, true, image, err);
        if (status != FIRN_OK)
            break;
        firn_radial_profile profile =
            firn_radial_profile_of_image(s->shape, particles, id, k, image);
        firn_radial_profile_add(&profile, &stack->sum);
        firn_contrast_add(&s->gains[index], firn_radial_profile_fit(&profile, &s->expected).gain);
    }
    free(image);
    return status;
}

/* Of every stride-th stack, or with `doubtful` only of those among them that look opposite. */
static firn_status read_stacks(const survey *s, int32_t stride, int64_t wanted, bool doubtful,
                               firn_error *err)
{
    int32_t count = s->data->particles->stack_count;
#pragma omp parallel for schedule(dynamic)
    for (int32_t i = 0; i < count; i += stride) {
        firn_error ignored;
        if (!doubtful || (s->gains[i].sum < 0 && s->gains[i].count < (double)wanted))
            s->stacks[i].status = read_stack(s, i, wanted, &ignored);
    }
    for (int32_t i = 0; i < count; i += stride) /* again, to learn the cause */
        if (s->stacks[i].status != FIRN_OK)
            FIRN_TRY(firn_images_explain(s->data->images, read_stack(s, i, wanted, err), err));
    return FIRN_OK;
}

/* ---- What the images should look like ---- */

/* Gives the strongest reference's gain over their mean. */
static double expect_references(const firn_settings *settings, const firn_input_maps *maps,
                                survey *s)
{
    firn_ctf_mode mode = s->data->ctf_mode;
    mode.enabled &= !settings->engine.ctf_uncorrected_reference;
    firn_radial_profile strongest = {0};
    for (int i = 0; i < maps->reference_count; i++) {
        firn_radial_profile one = firn_radial_profile_of_map(
            s->shape, s->data->particles, mode, settings->helix.enabled && !maps->planar,
            maps->references[i]);
        firn_radial_profile_add(&one, &s->expected);
        if (i == 0 || firn_radial_profile_fit(&one, &strongest).gain > 1)
            strongest = one;
    }
    return fmax(1, firn_radial_profile_fit(&strongest, &s->expected).gain);
}

static firn_status expect_largest_stack(survey *s, firn_error *err)
{
    int32_t largest = 0;
    for (int32_t i = 1; i < s->data->particles->stack_count; i++)
        if (s->stacks[i].count > s->stacks[largest].count)
            largest = i;
    FIRN_TRY(firn_images_explain(s->data->images, read_stack(s, largest, FIRN_CONTRAST_IMAGES, err),
                                 err));
    s->expected = s->stacks[largest].sum;
    snprintf(s->subject, sizeof s->subject, "'%s'", s->data->particles->stack_names[largest]);
    return FIRN_OK;
}

/* ---- Judging ---- */

/* Of the stacks that are opposite, or of the others. */
static firn_radial_profile mean_profile(const survey *s, bool opposite)
{
    firn_radial_profile sum = {0};
    for (int32_t i = 0; i < s->data->particles->stack_count; i++)
        if (s->opposite[i] == opposite)
            firn_radial_profile_add(&s->stacks[i].sum, &sum);
    return sum;
}

static bool are_opposite(const firn_radial_profile *a, const firn_radial_profile *b)
{
    return firn_radial_profile_fit(a, b).correlation < -LIKENESS;
}

/* Whether some stacks are the negative of the others, which then go with the expected profile. */
static firn_status find_mixture(const survey *s, int32_t stride, bool *mixed, firn_error *err)
{
    FIRN_TRY(read_stacks(s, stride, FIRN_CONTRAST_IMAGES, true, err));
    bool some = firn_contrast_find_opposite(s->data->particles, s->gains, s->opposite);
    firn_radial_profile against = mean_profile(s, true), others = mean_profile(s, false);
    *mixed = some && are_opposite(&against, &others);
    return FIRN_OK;
}

static firn_status check_contrast(const survey *s, int32_t stride, firn_contrast_mean gain,
                                  firn_error *err)
{
    const firn_particles *particles = s->data->particles;
    firn_radial_profile all = mean_profile(s, false);
    bool mixed = false;
    if (!particles->tilts) /* one particle says too little about its stack */
        FIRN_TRY(find_mixture(s, stride, &mixed, err));
    if (mixed && stride > 1) { /* to name them all */
        FIRN_TRY(read_stacks(s, 1, FEWEST_IMAGES, false, err));
        FIRN_TRY(find_mixture(s, 1, &mixed, err));
    }
    if (mixed)
        return firn_contrast_refuse(particles, s->opposite, s->subject, err);
    if (-gain.mean > CERTAINTY * gain.error && are_opposite(&all, &s->expected))
        return firn_contrast_refuse(particles, NULL, s->subject, err);
    return FIRN_OK;
}

/* A faint reference among several, for the empty images, is no other grey scale. */
static bool note_grey_scale(const firn_settings *settings, firn_contrast_mean gain,
                            double strongest)
{
    if (settings->engine.from_scratch || settings->engine.first_iteration_cc ||
        settings->engine.always_cc || settings->keep_grey_scale)
        return false;
    double size = fabs(gain.mean), doubt = CERTAINTY * gain.error;
    bool too_strong = (size + doubt) * GREY_SCALE_TOLERANCE < 1;
    if (!too_strong && !(size - doubt > GREY_SCALE_TOLERANCE * strongest))
        return false;
    firn_log_note("'%s' is not on the particles' grey scale, but about %.3g times as strong. The "
                  "first iteration is scored by correlation, as with --firstiter_cc",
                  settings->reference_path, 1 / fmax(size, gain.error));
    return true;
}

/* Shares about `budget` images among the stacks, or among every stride-th if there are many. */
static firn_status look(const survey *s, int64_t budget, int32_t *stride, firn_error *err)
{
    int32_t count = s->data->particles->stack_count;
    *stride = 1 + (count - 1) / (IMAGE_BUDGET / FEWEST_IMAGES);
    int64_t wanted = budget * *stride / count;
    wanted = wanted < FEWEST_IMAGES ? FEWEST_IMAGES : wanted;
    return read_stacks(s, *stride, wanted < MOST_IMAGES ? wanted : MOST_IMAGES, false, err);
}

static firn_status conduct(const firn_settings *settings, const firn_input_maps *maps, survey *s,
                           firn_survey_findings *findings, firn_error *err)
{
    const firn_particles *particles = s->data->particles;
    double strongest = 1;
    if (particles->tilts && settings->engine.from_scratch)
        return FIRN_OK;
    FIRN_TRY(list_stacks(s, err));
    if (settings->engine.from_scratch) {
        FIRN_TRY(expect_largest_stack(s, err));
    } else {
        strongest = expect_references(settings, maps, s);
    }
    int32_t stride = 1;
    FIRN_TRY(look(s, IMAGE_BUDGET, &stride, err));
    firn_contrast_mean gain = firn_contrast_overall(s->gains, particles->stack_count);
    if (!settings->allow_opposite_contrast)
        FIRN_TRY(check_contrast(s, stride, gain, err));
    findings->other_grey_scale = note_grey_scale(settings, gain, strongest);
    findings->normalised = !settings->keep_grey_scale &&
                           firn_images_backgrounds(s->data->images).unnormalised_count > 0;
    return FIRN_OK;
}

firn_status firn_first_survey(const firn_settings *settings, const firn_dataset *data,
                              const firn_model_shape *shape, const firn_input_maps *maps,
                              firn_survey_findings *findings, firn_error *err)
{
    survey s = {.data = data, .shape = shape, .subject = "the reference"};
    firn_status status = conduct(settings, maps, &s, findings, err);
    release(&s);
    return status;
}

static firn_status compare_stacks(survey *s, firn_error *err)
{
    int32_t stride = 1;
    FIRN_TRY(list_stacks(s, err));
    FIRN_TRY(expect_largest_stack(s, err));
    FIRN_TRY(look(s, SMALL_BUDGET, &stride, err));
    return check_contrast(s, stride,
                          firn_contrast_overall(s->gains, s->data->particles->stack_count), err);
}

firn_status firn_survey_stacks(const firn_dataset *data, firn_error *err)
{
    const firn_model_shape shape = {.box_px = data->box_px, .pixel_angstrom = data->pixel_angstrom};
    survey s = {.data = data, .shape = &shape};
    firn_status status = data->particles->stack_count > 1 && !data->particles->tilts
                             ? compare_stacks(&s, err)
                             : FIRN_OK;
    release(&s);
    return status;
}
