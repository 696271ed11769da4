/* Tests the layers under refinement, alone or under a launcher. */
#include "tools/doctor/doctor.h"
#include "tools/program/options.h"

#define SETTINGS firn_doctor_settings

/* clang-format off */
static const firn_option options[] = {
    {.name = "j", INTEGER(thread_count), .unit = "count", .default_text = "1", .range = "[1, 1024]",
     .help = "Threads that each process will run"},
    {.name = "gpu", SWITCH(needs_gpu), .help = "Count a worker that has no GPU as a failure"},
    {.name = "megabytes", REAL(megabytes), .unit = "MiB", .default_text = "64",
     .range = "[0.001, 1e6]", .help = "Size of the checked transfers"},
    {.name = "rank_timeout", REAL(rank_timeout_s), .unit = "seconds", .default_text = "120",
     .range = "[1, inf)", .help = "Give up on a rank that shows no sign of life for this long"},
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_doctor",
    .summary = "Tests MPI, the launcher, the binding of threads and the GPUs, and gives a remedy "
               "for each fault. Run it alone, or with the launcher and options of the job. The "
               "exit status is 1 if a test fails.",
    .example = "--j 8 --gpu",
    .options = options,
};

int main(int argc, char **argv)
{
    return firn_doctor_main(&command, argc, argv);
}
