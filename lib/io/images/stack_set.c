#include "io/images/stack_set.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/offenders.h"
#include "base/progress.h"
#include "io/particles/tilt_stacks.h"

void firn_stack_set_free(firn_stack *stacks, int32_t count)
{
    for (int32_t s = 0; stacks && s < count; s++)
        free(stacks[s].path);
    free(stacks);
}

/* A stack that fails is left without a path. Network file systems answer threads in parallel. */
static void inspect_all(const firn_particles *particles, int thread_count, firn_stack *stacks)
{
    firn_progress progress;
    firn_progress_start(&progress, "Checking stacks", particles->stack_count);
#pragma omp parallel for schedule(dynamic, 16)                                                     \
    num_threads(thread_count) if (particles->stack_count > 64)
    for (int32_t s = 0; s < particles->stack_count; s++) {
        firn_error ignored;
        if (firn_stack_inspect(particles->stack_names[s], particles->path, &stacks[s], &ignored))
            stacks[s].path = NULL;
        firn_progress_add(&progress, 1);
    }
    firn_progress_finish(&progress);
}

/* Looks at each failed stack again, from its first row, to learn the cause. Stacks are numbered in
 * the order of their first rows. */
static firn_status report_stacks(const firn_particles *particles, firn_stack *stacks,
                                 firn_error *err)
{
    firn_offenders offenders = {0};
    int32_t next = 0;
    for (int64_t id = 0; id < particles->count; id++) {
        if (particles->stack[id] != next)
            continue;
        firn_stack *stack = &stacks[next++];
        if (stack->path)
            continue;
        if (offenders.count >= FIRN_OFFENDERS_LISTED)
            offenders.count++;
        else if (firn_stack_inspect(particles->stack_names[next - 1], particles->path, stack, err))
            firn_offenders_add(&offenders, "line %" PRId64 ": %s", particles->line[id],
                               err->message);
    }
    return firn_offenders_report(&offenders, err,
                                 "stacks are missing or cannot be used; restore them, or run from "
                                 "the folder that their paths start from");
}

static bool has_frames_of_original(const firn_particles *particles, int64_t id)
{
    const firn_tilt_stacks *tilts = particles->tilts;
    int64_t original = particles->original[id];
    int count = firn_observation_count(particles, id);
    return count == firn_observation_count(particles, original) &&
           memcmp(&tilts->frames[tilts->first[id]], &tilts->frames[tilts->first[original]],
                  (size_t)count * sizeof *tilts->frames) == 0;
}

static void check_tilt_stack(const firn_particles *particles, int64_t id, const firn_stack *stack,
                             firn_offenders *offenders)
{
    int visible = firn_observation_count(particles, id), sections = stack->header.sections;
    int frames = firn_particle_series(particles, id)->frame_count;
    if (particles->image_index[id] > 0)
        firn_offenders_add(offenders,
                           "line %" PRId64 ": a particle is all of '%s', so it takes no number",
                           particles->line[id], stack->path);
    else if (sections != visible && sections != frames)
        firn_offenders_add(offenders,
                           "line %" PRId64 ": '%s' holds %d images, but rlnTomoVisibleFrames marks "
                           "%d of %d frames",
                           particles->line[id], stack->path, sections, visible, frames);
    else if (!has_frames_of_original(particles, id))
        firn_offenders_add(
            offenders, "line %" PRId64 ": '%s' has other rlnTomoVisibleFrames in line %" PRId64,
            particles->line[id], stack->path, particles->line[particles->original[id]]);
}

static void note_invisible_frames(const firn_particles *particles, const firn_stack *stacks)
{
    int64_t count = 0;
    for (int64_t id = 0; particles->tilts && id < particles->count; id++)
        count +=
            stacks[particles->stack[id]].header.sections > firn_observation_count(particles, id);
    if (count > 0)
        firn_log_note("the stacks of %" PRId64 " particles hold their invisible frames too, as "
                      "WarpTools writes them; the visible ones are chosen by their flags",
                      count);
}

static firn_status check_rows(const firn_particles *particles, const firn_stack *stacks,
                              firn_error *err)
{
    const char *const *names = firn_table_texts(particles->table, "rlnImageName");
    firn_offenders offenders = {0};
    for (int64_t id = 0; id < particles->count; id++) {
        const firn_stack *stack = &stacks[particles->stack[id]];
        int box_px = firn_particle_geometry(particles, id)->box_px;
        int32_t index = particles->image_index[id];
        if (stack->header.columns != box_px)
            firn_offenders_add(&offenders,
                               "line %" PRId64 ": '%s' has box %d, but the rlnImageSize of optics "
                               "group %d is %d",
                               particles->line[id], stack->path, stack->header.columns,
                               particles->optics_group[id] + 1, box_px);
        else if (particles->tilts)
            check_tilt_stack(particles, id, stack, &offenders);
        else if (index >= stack->header.sections)
            firn_offenders_add(&offenders,
                               "line %" PRId64 ": image %d is past the end of '%s', which holds %d",
                               particles->line[id], index + 1, stack->path, stack->header.sections);
        else if (index == 0 && stack->header.sections > 1 &&
                 !firn_image_name_parse(names[id]).numbered)
            firn_offenders_add(&offenders,
                               "line %" PRId64 ": '%s' holds %d images, and the row gives no "
                               "number, as in 1@name",
                               particles->line[id], stack->path, stack->header.sections);
    }
    return firn_offenders_report(
        &offenders, err,
        "rows do not match their stacks; use the STAR file that was written with these stacks");
}

static void note_moved_stacks(const firn_particles *particles, const firn_stack *stacks)
{
    int32_t count = 0, first = 0;
    for (int32_t s = 0; s < particles->stack_count; s++)
        if (stacks[s].beside_star && count++ == 0)
            first = s;
    if (count > 0)
        firn_log_note("%d of %d stacks were found from the STAR file's folder, not from the "
                      "working directory; the first is '%s'",
                      count, particles->stack_count, stacks[first].path);
}

/* Many programs leave 0 or 1 in a header, and others round the size. */
static void note_other_pixels(const firn_particles *particles, const firn_stack *stacks)
{
    for (int64_t id = 0; id < particles->count; id++) {
        const firn_stack *stack = &stacks[particles->stack[id]];
        double own = stack->header.pixel_angstrom[0];
        double listed = firn_particle_geometry(particles, id)->pixel_angstrom;
        if (own > 0 && fabs(own - 1) > 1e-4 && fabs(own - listed) > 0.02 * listed) {
            firn_log_note("the header of '%s' gives a pixel size of %g A, but optics group %d of "
                          "'%s' gives %g A; the table's is used, for this stack and all others",
                          stack->path, own, particles->optics_group[id] + 1, particles->path,
                          listed);
            return;
        }
    }
}

firn_status firn_stack_set_inspect(const firn_particles *particles, int thread_count,
                                   firn_stack **out, firn_error *err)
{
    firn_stack *stacks = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(stacks, particles->stack_count, err));
    inspect_all(particles, thread_count, stacks);
    firn_status status = report_stacks(particles, stacks, err);
    if (status == FIRN_OK)
        status = check_rows(particles, stacks, err);
    if (status != FIRN_OK) {
        firn_error_context(err, "'%s'", particles->path);
        firn_stack_set_free(stacks, particles->stack_count);
        return status;
    }
    note_moved_stacks(particles, stacks);
    note_other_pixels(particles, stacks);
    note_invisible_frames(particles, stacks);
    *out = stacks;
    return FIRN_OK;
}
