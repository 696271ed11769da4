/* A device's state across searches, handles and iterations, and what it reports. */

#include "tests/backend/recipes.h"
#include "tests/backend/search_checks.h"
#include "tests/backend/search_run.h"
#include "tests/backend/search_suites.h"

static void searches_add_up(void **state)
{
    const scene *s = make_scene(*state);
    firn_device *device = with_images(open_device(&s->job), s);
    outcome o = empty_outcome(s);
    begin_iteration(device, s);
    search_particles(device, s, 0, 1, &o);
    search_particles(device, s, 1, 1, &o);
    search_particles(device, s, 1, s->batch.count, &o);
    collect_sums(device, s, &o);
    check_against_plain_loops("plain loops", s, o);
}

/* Both halves have the same images and maps, but other searches. */
static void halves_stay_apart(void **state)
{
    recipe r = *(const recipe *)*state;
    const scene *first = make_scene(&r);
    r.second_half = r.local = true;
    const scene *second = make_scene(&r);
    firn_device *device = with_images(open_device(&second->job), second);
    outcome a = empty_outcome(first), b = empty_outcome(second);
    begin_iteration(device, first);
    set_references(device, second);
    search_particles(device, first, 0, 1, &a);
    search_particles(device, second, 0, second->batch.count, &b);
    search_particles(device, first, 1, first->batch.count, &a);
    collect_sums(device, first, &a);
    collect_sums(device, second, &b);
    check_against_plain_loops("plain loops, half 1", first, a);
    check_against_plain_loops("plain loops, half 2", second, b);
}

/* Between two searches that add up, another runs on handles of its own, which are then freed. The
 * first search's reference is replaced by a new one. */
static void check_new_handles(firn_device *(*open)(const firn_job_shape *), recipe r)
{
    scene *first = make_scene(&r);
    r.local = true;
    scene *second = make_scene(&r);
    firn_device *device = with_images(open(&first->job), first);
    firn_reference *reference = references_on(device)[0];
    firn_sums *sums = NULL;
    first->search.imaging.references = second->search.imaging.references = &reference;
    first->search.sums = sums_on(device);
    second->search.sums = &sums;
    outcome a = empty_outcome(first);
    begin_iteration(device, first);
    search_particles(device, first, 0, 1, &a);

    for (int round = 0; round < 2; round++) {
        outcome b = empty_outcome(second);
        device->backend->free_reference(device, reference);
        ON_DEVICE(device, create_reference, &reference);
        ON_DEVICE(device, create_sums, &sums);
        set_references(device, second);
        if (round == 1) {
            search_particles(device, second, 0, 1, &b);
            device->backend->clear_sums(device, sums);
            b = empty_outcome(second);
        }
        search_particles(device, second, 0, second->batch.count, &b);
        collect_sums(device, second, &b);
        check_against_plain_loops("plain loops, new handles", second, b);
        device->backend->free_sums(device, sums);
    }
    device->backend->free_sums(device, NULL);
    device->backend->free_reference(device, NULL);

    read_device_sums(device, first->search.sums[0], first->grid); /* must not count twice */
    search_particles(device, first, 1, first->batch.count, &a);
    collect_sums(device, first, &a);
    check_against_plain_loops("plain loops, old sums", first, a);
}

static void handles_come_and_go(void **state)
{
    check_new_handles(open_device, *(const recipe *)*state);
}

static void handles_come_and_go_on_two_devices(void **state)
{
    check_new_handles(open_two_devices, *(const recipe *)*state);
}

/* The size falls, and then rises beyond the one that the job announced. */
static void iterations_leave_nothing_behind(void **state)
{
    recipe r = *(const recipe *)*state;
    const scene *s = make_scene(&r);
    firn_device *device = with_images(open_device(&s->job), s);
    const char *names[] = {"plain loops, size 12", "plain loops, size 8", "plain loops, size 16"};
    const int sizes[] = {12, 8, 16};
    for (int i = 0; i < 3; i++) {
        r.current_size = sizes[i];
        r.local = i == 1;
        s = make_scene(&r);
        check_against_plain_loops(names[i], s, run_iteration(device, s));
    }
}

static void filters_end_with_their_reference(void **state)
{
    recipe r = *(const recipe *)*state;
    const scene *filtered = make_scene(&r);
    r.zero_centre = r.axial_gain = false;
    const scene *s = make_scene(&r);
    firn_device *device = with_images(open_device(&s->job), s);
    begin_iteration(device, filtered);
    check_against_plain_loops("plain loops", s, run_iteration(device, s));
}

static void unreadable_images_are_reported(void **state)
{
    scene *s = make_scene(*state);
    firn_device *device = open_device(&s->job);
    firn_error err;
    s->unreadable_id = s->batch.particles[1].id;
    assert_fails(
        device->backend->load_images(device, ids_of(s), s->batch.count, s->geometry.box_px, &err),
        &err, "image 4 is unreadable");
    device = open_device(&s->job);
    begin_iteration(device, s);
    ON_DEVICE(device, begin_search, search_on(device, s));
    assert_fails(device->backend->expect(device, &s->batch, SCRATCH(firn_posterior, s->batch.count),
                                         SCRATCH(float, s->batch.count * s->shell_count), &err),
                 &err, "image 4 is unreadable");
}

static void work_is_counted_once(void **state)
{
    const scene *s = make_scene(*state);
    firn_device *device = with_images(open_device(&s->job), s);
    assert_true(device->batch_size > 0 && device->description[0] != '\0');
    run_iteration(device, s);
    firn_work work[FIRN_STAGE_COUNT];
    device->backend->take_work(device, work);
    assert_true(work[FIRN_STAGE_COARSE].products > 0 && work[FIRN_STAGE_FINE].products > 0);
    assert_true(work[FIRN_STAGE_BACKPROJECT].pixels_scattered > 0);
    device->backend->take_work(device, work);
    for (const firn_work *w = work; w < work + FIRN_STAGE_COUNT; w++)
        assert_true(w->seconds + w->products + w->pixels_fetched + w->pixels_scattered + w->bytes ==
                    0);
}

void add_device_tests(void)
{
    const recipe *global = recipe_named("global");
    add_test("device", "two_searches", searches_add_up, recipe_named("classes"));
    add_test("device", "two_searches_shift_sums", searches_add_up,
             recipe_named("class_shift_sums"));
    add_test("device", "halves", halves_stay_apart, global);
    add_test("device", "handles", handles_come_and_go, global);
    add_test("device", "handles_of_two", handles_come_and_go_on_two_devices, global);
    add_test("device", "iterations", iterations_leave_nothing_behind, global);
    add_test("device", "planar_iterations", iterations_leave_nothing_behind,
             recipe_named("planar"));
    add_test("device", "filter_ends", filters_end_with_their_reference,
             recipe_named("filtered_classes"));
    add_test("device", "unreadable_image", unreadable_images_are_reported, global);
    add_test("device", "work", work_is_counted_once, global);
}
