/* firn_star_timing: how long a particle file takes to read and to write. scripts/benchmark runs it.
 */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/options.h"
#include "star/star.h"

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
    .summary = "Reads a particle file, writes it again, and prints the seconds of each as JSON.",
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

static firn_status measure(const timing_args *args, firn_error *err)
{
    firn_star *star = NULL;
    times start = now();
    FIRN_TRY(firn_star_read(args->input_path, &star, err));
    times reading = since(start);

    firn_table *particles = NULL;
    firn_status status = firn_star_require(star, "particles", &particles, err);
    start = now();
    if (status == FIRN_OK)
        status = firn_star_write(star, args->output_path, err);
    times writing = since(start);

    if (status == FIRN_OK)
        printf("{\"particles\": %" PRId64 ", \"read_s\": %.3f, \"read_cpu_s\": %.3f, "
               "\"write_s\": %.3f, \"write_cpu_s\": %.3f}\n",
               firn_table_row_count(particles), reading.wall_s, reading.cpu_s, writing.wall_s,
               writing.cpu_s);
    firn_star_free(star);
    return status;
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
