/* firn_star_timing: how long a particle file takes to read, to write, and to load for a
 * refinement. scripts/benchmark runs it. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>

#include "base/clock.h"
#include "base/options.h"
#include "io/particles/particles.h"

typedef struct {
    const char *input_path, *output_path;
} timing_args;

static const firn_option options[] = {
    {.name = "i",
     FIRN_PATH(timing_args, input_path),
     .required = true,
     .help = "STAR file to read"},
    {.name = "o", FIRN_PATH(timing_args, output_path), .required = true, .help = "Copy to write"},
    {0},
};

static const firn_command command = {
    .name = "firn_star_timing",
    .summary = "Reads a particle file, writes it again, loads it as a refinement does, and prints "
               "the seconds and memory of each as JSON.",
    .options = options,
};

typedef struct {
    double wall_s, cpu_s;
} times;

static times now(void)
{
    return (times){firn_clock_seconds(), (double)clock() / CLOCKS_PER_SEC};
}

static times since(times start)
{
    times end = now();
    return (times){end.wall_s - start.wall_s, end.cpu_s - start.cpu_s};
}

static double peak_mebibytes(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss / 1024;
}

static firn_status measure(const timing_args *args, firn_error *err)
{
    firn_star *star = NULL;
    times start = now();
    FIRN_TRY(firn_star_read(args->input_path, &star, err));
    times reading = since(start);

    start = now();
    firn_status status = firn_star_write(star, args->output_path, err);
    times writing = since(start);
    double table_mebibytes = peak_mebibytes();
    firn_star_free(star);
    FIRN_TRY(status);

    firn_particles *particles = NULL;
    const firn_particles_options with_ctf = {.need_ctf = true};
    start = now();
    FIRN_TRY(firn_particles_load(args->input_path, &with_ctf, &particles, err));
    times loading = since(start);

    printf("{\"particles\": %" PRId64 ", \"read_s\": %.3f, \"read_cpu_s\": %.3f, "
           "\"write_s\": %.3f, \"write_cpu_s\": %.3f, \"table_MiB\": %.0f, "
           "\"load_s\": %.3f, \"load_cpu_s\": %.3f, \"load_MiB\": %.0f}\n",
           particles->count, reading.wall_s, reading.cpu_s, writing.wall_s, writing.cpu_s,
           table_mebibytes, loading.wall_s, loading.cpu_s, peak_mebibytes());
    firn_particles_free(particles);
    return FIRN_OK;
}

int main(int argc, char **argv)
{
    firn_error err;
    firn_parsed parsed;
    timing_args args = {0};
    firn_status status = firn_options_parse(&command, argc, argv, &args, &parsed, &err);
    if (status == FIRN_OK && !firn_options_answer(&parsed))
        status = measure(&args, &err);
    if (status != FIRN_OK)
        fprintf(stderr, "ERROR: %s\n", err.message);
    return status != FIRN_OK;
}
