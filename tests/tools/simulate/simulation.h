/* Running the simulator from a command line, and reading what it wrote. */
#ifndef FIRN_TESTS_TOOLS_SIMULATE_SIMULATION_H
#define FIRN_TESTS_TOOLS_SIMULATE_SIMULATION_H

#include "base/log.h"
#include "io/mrc.h"
#include "io/particles/particles.h"
#include "tests/support/files.h"
#include "tools/simulate/settings.h"

/* Writes into the working directory with one thread, unless the line says otherwise. */
static inline firn_status try_simulation(const char *line, firn_error *err)
{
    char text[2048], *words[64];
    snprintf(text, sizeof text, "firn_simulate --o . --j 1 %s", line);
    int count = 0;
    for (char *rest = text; rest;)
        words[count++] = strsep(&rest, " ");
    firn_simulation simulation = {0};
    firn_parsed parsed;
    firn_log_set_level(FIRN_LOG_WARNINGS);
    FIRN_TRY(firn_options_parse(&firn_simulate_command, count, words, &simulation, &parsed, err));
    return firn_simulate(&simulation, err);
}

static inline void simulate(const char *line)
{
    firn_error err;
    assert_ok(try_simulation(line, &err), &err);
}

static inline firn_mrc read_mrc(const char *path)
{
    firn_error err;
    firn_mrc mrc;
    assert_ok(firn_mrc_read(path, &mrc, &err), &err);
    return mrc;
}

static inline firn_particles *read_particles(const char *path)
{
    firn_error err;
    firn_particles *particles = NULL;
    assert_ok(firn_particles_load(path, &(firn_particles_options){0}, &particles, &err), &err);
    return particles;
}

/* |a - b| / |b| for two files of one size. */
static inline double relative_difference(const char *a_path, const char *b_path)
{
    firn_mrc a = read_mrc(a_path), b = read_mrc(b_path);
    assert_that(a.nx == b.nx && a.ny == b.ny && a.nz == b.nz);
    double difference = 0, size = 0;
    for (int i = 0; i < a.nx * a.ny * a.nz; i++) {
        difference += pow(a.values[i] - b.values[i], 2);
        size += pow(b.values[i], 2);
    }
    firn_mrc_free(&a);
    firn_mrc_free(&b);
    return sqrt(difference / size);
}

/* A Gaussian of deviation 1.5 voxels at (5, 2, -3) from the centre, at 2 A a voxel. */
static inline void write_blob(const char *path, int box_px)
{
    float *map = calloc((size_t)box_px * box_px * box_px, sizeof *map);
    assert_that(map);
    for (int i = 0; i < box_px * box_px * box_px; i++) {
        int x = i % box_px - box_px / 2 - 5, y = i / box_px % box_px - box_px / 2 - 2;
        int z = i / box_px / box_px - box_px / 2 + 3;
        map[i] = (float)exp(-(x * x + y * y + z * z) / 4.5);
    }
    firn_error err;
    assert_ok(firn_mrc_write_map_at(path, map, box_px, 2, (firn_map_origin){0}, &err), &err);
    free(map);
}

#endif
