#include "tools/program/handover.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"

/* Names the program that got the job, in case that leads back to firn. */
#define HANDED_TO "FIRN_HANDED_TO"

/* Links to any build of firn do not count. */
static bool is_other_program(const char *path)
{
    struct stat info;
    char target[PATH_MAX];
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || access(path, X_OK) != 0 ||
        firn_file_is_same(path, "/proc/self/exe") || !realpath(path, target))
        return false;
    return strncmp(target + firn_path_folder_length(target), "firn_", strlen("firn_")) != 0;
}

static bool find_next(const char *name, char *path, size_t capacity)
{
    for (const char *entry = getenv("PATH"); entry;) {
        int length = (int)strcspn(entry, ":");
        snprintf(path, capacity, "%.*s%s/%s", length, entry, length > 0 ? "" : ".", name);
        if (is_other_program(path))
            return true;
        entry = entry[length] ? entry + length + 1 : NULL;
    }
    return false;
}

bool firn_is_first_rank(void)
{
    const char *const variables[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"};
    for (size_t i = 0; i < sizeof variables / sizeof variables[0]; i++) {
        const char *rank = getenv(variables[i]);
        if (rank)
            return strcmp(rank, "0") == 0;
    }
    return true;
}

static firn_status become(char *path, int argc, char *const *argv, firn_error *err)
{
    char **words = NULL;
    FIRN_TRY(FIRN_ALLOCATE(words, argc + 1, err));
    words[0] = path;
    for (int i = 1; i < argc; i++)
        words[i] = argv[i];
    if (setenv(HANDED_TO, path, 1) == 0)
        execv(path, words);
    firn_error_set(err, "cannot hand the job over to '%s': %s", path, strerror(errno));
    free((void *)words);
    return FIRN_IO_ERROR;
}

bool firn_relion_is_at_hand(char *const *argv)
{
    char path[PATH_MAX];
    return !getenv(HANDED_TO) &&
           find_next(argv[0] + firn_path_folder_length(argv[0]), path, sizeof path);
}

static bool is_called_as_relion(int argc, char *const *argv)
{
    return argc > 0 &&
           strncmp(argv[0] + firn_path_folder_length(argv[0]), "relion_", strlen("relion_")) == 0;
}

firn_status firn_hand_over(const char *obstacle, int argc, char *const *argv, firn_error *err)
{
    const char *name = argv[0] + firn_path_folder_length(argv[0]);
    const char *earlier = getenv(HANDED_TO);
    if (earlier)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "firn does not support %s, and '%s', which was handed this job, called "
                         "firn again; put RELION's own %s before it on PATH",
                         obstacle, earlier, name);
    char path[PATH_MAX];
    if (!find_next(name, path, sizeof path))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "firn does not support %s, and there is no other %s on PATH to hand this "
                         "job over to; add RELION's programs to PATH, after firn's links",
                         obstacle, name);
    if (firn_is_first_rank())
        firn_log_note("firn does not support %s, so it hands this job over to %s", obstacle, path);
    return become(path, argc, argv, err);
}

bool firn_may_hand_over(const firn_parsed *parsed, int argc, char *const *argv)
{
    /* RELION would turn on the switch that the user has denied. */
    return is_called_as_relion(argc, argv) && parsed->request == FIRN_REQUEST_RUN &&
           !parsed->denies_a_switch;
}

const firn_option *firn_option_for_relion(const firn_parsed *parsed, char *const *argv)
{
    const firn_option *option = firn_options_unsupported(parsed);
    if (option)
        return option;
    option = firn_options_better_in_relion(parsed);
    return option && firn_relion_is_at_hand(argv) ? option : NULL;
}

firn_status firn_hand_over_options(const firn_command *command, int argc, char *const *argv,
                                   firn_error *err)
{
    firn_parsed parsed;
    firn_options_scan(command, argc, argv, &parsed);
    const firn_option *option =
        firn_may_hand_over(&parsed, argc, argv) ? firn_option_for_relion(&parsed, argv) : NULL;
    if (!option)
        return FIRN_OK;
    char flag[96];
    snprintf(flag, sizeof flag, "--%s", option->name);
    return firn_hand_over(flag, argc, argv, err);
}
