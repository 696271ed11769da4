/* A model with settings, for tests of the rules that work on nothing else. */
#ifndef FIRN_TESTS_ENGINE_SMALL_MODEL_H
#define FIRN_TESTS_ENGINE_SMALL_MODEL_H

#include "engine/sampling.h"
#include "engine/schedule.h"
#include "tests/job/command_line.h"

typedef struct {
    command_line line;
    const firn_settings *settings;
    firn_engine_options *options;
    firn_model *model;
} small_model;

/* Pixels are 3 A. There are two optics groups, four scale groups and 400 particles. */
static inline void small_model_open(small_model *m, int box_px, const char *flags)
{
    char text[512];
    snprintf(text, sizeof text, "--i p.star --o job/run --ref r.mrc --random_seed 1 %s", flags);
    assert_ok(parse_line(&m->line, text), &m->line.err);
    m->settings = &m->line.settings;
    m->options = &m->line.settings.engine;
    firn_model_shape shape = {.box_px = box_px,
                              .shell_count = box_px / 2 + 1,
                              .pixel_angstrom = 3,
                              .diameter_angstrom = m->settings->particle_diameter_angstrom,
                              .class_count = m->settings->class_count,
                              .half_count = m->settings->split_halves ? 2 : 1,
                              .optics_group_count = 2,
                              .scale_group_count = 4,
                              .particle_count = 400,
                              .dimensions = 3};
    assert_ok(firn_model_create(&shape, &m->model, &m->line.err), &m->line.err);
    m->model->seed = 1;
    m->model->sampling = firn_sampling_start(m->options, &shape);
    m->model->schedule = firn_schedule_start(m->options);
}

#endif
