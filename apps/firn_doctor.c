/* Tests the layers under refinement, alone or under a launcher. */
#include "apps/firn_doctor_checks.h"
#include "base/log.h"
#include "base/options.h"
#include "mpi/mpi_team.h"
#include "parallel/launch.h"

static const firn_option options[] = {
    {.name = "j",
     FIRN_INTEGER(firn_doctor_settings, thread_count),
     .unit = "count",
     .default_text = "1",
     .range = "[1, 1024]",
     .help = "Threads that each process will run"},
    {.name = "gpu",
     FIRN_SWITCH(firn_doctor_settings, needs_gpu),
     .help = "Count a worker that has no GPU as a failure"},
    {.name = "megabytes",
     FIRN_REAL(firn_doctor_settings, megabytes),
     .unit = "MiB",
     .default_text = "64",
     .range = "[0.001, 1e6]",
     .help = "Size of the checked transfers"},
    {.name = "rank_timeout",
     FIRN_REAL(firn_doctor_settings, rank_timeout_s),
     .unit = "seconds",
     .default_text = "120",
     .range = "[1, inf)",
     .help = "Give up on a rank that shows no sign of life for this long"},
    {0},
};

static const firn_command command = {
    .name = "firn_doctor",
    .summary = "Tests MPI, the launcher, the binding of threads and the GPUs, and gives a remedy "
               "for each fault. Run it alone, or with the launcher and options of the job. The "
               "exit status is 1 if a test fails.",
    .example = "--j 8 --gpu",
    .options = options,
};

static void print_error(firn_status status, const firn_error *err)
{
    (void)status;
    fflush(stdout);
    fprintf(stderr, "ERROR: %s\n", err->message);
}

static int run(int argc, char **argv, firn_team *team)
{
    if (!firn_team_leads(team) || firn_launch_find().index > 0)
        firn_log_set_level(FIRN_LOG_NOTHING);
    firn_doctor_settings settings = {0};
    firn_parsed parsed;
    firn_error err;
    /* Other programs print their help when they have no arguments. */
    char *const plain[] = {argv[0], "--j", "1"};
    firn_status status = firn_options_parse(&command, argc > 1 ? argc : 3, argc > 1 ? argv : plain,
                                            &settings, &parsed, &err);
    if (status == FIRN_OK && firn_options_answer(&parsed))
        return 0;
    status = team->agree(team, "reading the command line", status, &err);
    if (status == FIRN_OK)
        return firn_doctor_examine(&settings, team) ? 0 : 1;
    if (firn_team_leads(team))
        print_error(status, &err);
    return 1;
}

int main(int argc, char **argv)
{
#ifdef FIRN_HAS_MPI
    firn_mpi_options mpi = {.timeout_s = firn_mpi_find_timeout(argc, argv),
                            .on_broken = print_error};
    firn_team *team = NULL;
    firn_error err;
    firn_status status = firn_mpi_open(&mpi, &team, &err);
    if (status != FIRN_OK) {
        print_error(status, &err);
        return 1;
    }
    int exit_code = run(argc, argv, team);
    firn_mpi_close(team);
    return exit_code;
#else
    firn_team team = firn_team_of_one();
    return run(argc, argv, &team);
#endif
}
