/* Transforms of images that a device keeps from one iteration to the next. */

#include "tests/backend/search_checks.h"
#include "tests/backend/search_run.h"
#include "tests/backend/search_suites.h"

/* ---- Images that a device may keep prepared ---- */

static scene *recurring_scene(recipe r, int current_size)
{
    r.current_size = current_size;
    scene *s = make_scene(&r);
    s->search.images_recur = s->search.exhaustive = true;
    return s;
}

static firn_batch_particle *particle_of(scene *s, int index)
{
    return (firn_batch_particle *)&s->batch.particles[index];
}

static bool keeps_transforms(void)
{
    const char *paths = getenv("FIRN_GPU_PATHS");
    return testing_gpu() && !(paths && (strstr(paths, "page") || strstr(paths, "fresh")));
}

/* Checks an iteration, and gives the bytes that preparing its images took. */
static double check_iteration(const char *name, firn_device *device, const scene *s)
{
    firn_work work[FIRN_STAGE_COUNT];
    double gap = 0;
    check_outcome(name, s, run_iteration(device, s), plain_search(s, &gap));
    device->backend->take_work(device, work);
    return work[FIRN_STAGE_PREPARE].bytes;
}

static void kept_images_follow_their_particles(void **state)
{
    recipe r = *(const recipe *)*state;
    scene *s = recurring_scene(r, 8);
    firn_device *device = with_images(open_device(&s->job), s);
    double first = check_iteration("plain loops, new", device, s);
    particle_of(s, 0)->intensity *= 1.2f;
    double again = check_iteration("plain loops, brighter", device, s);
    if (keeps_transforms() && !r.noise_fill && !r.correlation && !r.separate_insertion)
        assert_true(again < first / 2);
    particle_of(s, 1)->shift_x++;
    particle_of(s, 2)->axis = particle_of(s, 0)->axis;
    check_iteration("plain loops, moved", device, s);
    check_iteration("plain loops, still moved", device, s);
    s->search.mask_radius_px--;
    check_iteration("plain loops, another mask", device, s);

    check_iteration("plain loops, grown", device, recurring_scene(r, 12));
    check_iteration("plain loops, outgrown", device, recurring_scene(r, 16));
    s = recurring_scene(r, 10);
    s->search.images_recur = false;
    particle_of(s, 0)->shift_y--;
    check_iteration("plain loops, shrunk, for the last time", device, s);
}

/* The mask has a radius of 26 pixels, and so may lie one off. */
static void kept_images_move_by_a_phase(void **state)
{
    if (!keeps_transforms())
        skip();
    scene *s = recurring_scene(*(const recipe *)*state, 8);
    firn_device *device = with_images(open_device(&s->job), s);
    run_iteration(device, s);
    s->search.exhaustive = false;
    particle_of(s, 0)->shift_x++;
    particle_of(s, 1)->shift_y -= 2;
    outcome actual = run_iteration(device, s);
    particle_of(s, 0)->shift_x--;
    particle_of(s, 0)->fraction.x++;
    double gap = 0;
    check_outcome("plain loops", s, actual, plain_search(s, &gap));
}

void add_kept_image_tests(void)
{
    static const recipe recurring[] = {
        {.name = "plain", .particle_count = 5, .batch_size = 2},
        {.name = "float16", .float16 = true, .aberrations = true, .fraction = true},
        {.name = "faint", .grey_scale = 1e-6, .box_px = 17},
        {.name = "tube", .tube = true},
        {.name = "noise_fill", .noise_fill = true, .float16 = true},
        {.name = "correlation", .correlation = true, .aberrations = true},
        {.name = "separate", .separate_insertion = true},
    };
    for (size_t i = 0; i < sizeof recurring / sizeof *recurring; i++)
        add_test("kept", recurring[i].name, kept_images_follow_their_particles, &recurring[i]);
    static const recipe wide = {.box_px = 72, .padding = 1, .planar = true, .psi_count = 6};
    add_test("kept", "phase", kept_images_move_by_a_phase, &wide);
}
