/* The accuracy estimate against a device whose separations are a known formula. */
#include "engine/accuracy.h"
#include "tests/engine/small_model.h"

/* Class c is told apart from these errors on, and its separation grows with this power of them. */
static const double telling_deg[] = {0.12, 1.6, 100}, telling_px[] = {0.25, 3, 100};
static double growth;

static firn_status probe_by_formula(firn_device *device, const firn_imaging *imaging,
                                    const firn_probe *probes, int count, double *separations,
                                    firn_error *err)
{
    (void)device, (void)imaging, (void)err;
    for (int i = 0; i < count; i++) {
        const firn_probe *p = &probes[i];
        double trace = 0;
        for (int k = 0; k < 9; k++)
            trace += p->orientation.m[k / 3][k % 3] * p->other_orientation.m[k / 3][k % 3];
        double turn_deg = acos(fmin(1, (trace - 1) / 2)) / FIRN_RAD_PER_DEG;
        double move_px = hypotf(p->other_shift.x, p->other_shift.y);
        double ratio =
            turn_deg / telling_deg[p->class_index] + move_px / telling_px[p->class_index];
        separations[i] = log(100) * pow(ratio, growth);
    }
    return FIRN_OK;
}

static void errors_stop_at_the_first_step_that_tells(void **state)
{
    (void)state;
    static int32_t optics_group[400], geometry_of_optics[1];
    static firn_ctf ctf[400];
    small_model m;
    small_model_open(&m, 32, "--K 4");
    firn_class_model *classes = m.model->halves[0].classes;
    for (int c = 0; c < 4; c++)
        classes[c].summary.weight = c < 3 ? 0.333 : 0.001;

    const firn_backend backend = {.probe = probe_by_formula};
    firn_device device = {.backend = &backend};
    firn_team team = firn_team_of_one();
    firn_optics_group optics = {.geometry.pixel_angstrom = m.model->shape.pixel_angstrom};
    firn_particles particles = {.optics = &optics,
                                .optics_group = optics_group,
                                .geometry_of_optics = geometry_of_optics,
                                .ctf = ctf};
    firn_engine engine = {
        .options = *m.options,
        .team = &team,
        .device = &device,
        .balance = {.count = 1, .owner_count = 1, .workers = &(firn_worker_load){.owner_index = 0}},
        .data = {.particles = &particles, .pixel_angstrom = optics.geometry.pixel_angstrom},
        .model = m.model,
        .accuracy_samples = {firn_accuracy_choose_sample(m.model, 0)}};
    firn_plane *plane = NULL;
    firn_iteration step = {.planes = &plane, .plane_count = 1};

    const double angles[] = {0.15, 1.7, 30.1, 999}, shifts[] = {0.9, 9.3, 30.3, 999};
    for (int power = 1; power <= 3; power++) {
        growth = power;
        assert_ok(firn_accuracy_estimate(&engine, &step, 0, &m.line.err), &m.line.err);
        for (int c = 0; c < 4; c++) {
            assert_close(classes[c].summary.accuracy_deg, angles[c], 1e-9);
            assert_close(classes[c].summary.accuracy_angstrom, shifts[c], 1e-9);
        }
    }
    assert_close(m.model->schedule.accuracy_deg, 0.15, 1e-9);
    assert_close(m.model->schedule.accuracy_angstrom, 0.9, 1e-9);
    firn_model_free(m.model);
}

static void the_sample_is_shuffled_within_its_half(void **state)
{
    (void)state;
    small_model m;
    small_model_open(&m, 32, "--auto_refine --split_random_halves");
    for (int id = 0; id < 400; id++)
        m.model->half_of[id] = id % 10 == 0;
    assert_int_equal(firn_accuracy_choose_sample(m.model, 1).count, 40);

    firn_accuracy_sample sample = firn_accuracy_choose_sample(m.model, 0);
    int seen[400] = {0}, late = 0;
    assert_int_equal(sample.count, 100);
    for (int i = 0; i < sample.count; i++) {
        assert_int_equal(m.model->half_of[sample.ids[i]] + seen[sample.ids[i]]++, 0);
        late += sample.ids[i] >= 200;
    }
    assert_in_range(late, 30, 70);

    m.model->seed = 0;
    assert_int_equal(firn_accuracy_choose_sample(m.model, 0).ids[99], 111);
    firn_model_free(m.model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_stop_at_the_first_step_that_tells),
        cmocka_unit_test(the_sample_is_shuffled_within_its_half),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
