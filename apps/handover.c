#include "apps/handover.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"
#include "refine/checkpoint.h"
#include "refine/settings_table.h"

/* Names the program that got the job, in case that leads back to firn. */
#define HANDED_TO "FIRN_HANDED_TO"

typedef struct {
    char text[96]; /* "" if firn can do the job */
} obstacle;

static obstacle named(const char *prefix, const char *name)
{
    obstacle found = {""};
    if (name)
        snprintf(found.text, sizeof found.text, "%s%s", prefix, name);
    return found;
}

/* ---- Jobs that firn cannot do. A file that cannot be read is left for firn to report. ---- */

/* The first bytes of a file, as text. */
typedef struct {
    char bytes[1 << 16];
    size_t size;
} file_start;

static void read_start(const char *path, file_start *start)
{
    firn_reader *reader = NULL;
    firn_error ignored;
    if (!path || firn_reader_open(path, &reader, &ignored) != FIRN_OK ||
        firn_reader_read(reader, start->bytes, sizeof start->bytes - 1, &start->size, &ignored) !=
            FIRN_OK)
        start->size = 0;
    start->bytes[start->size] = '\0';
    firn_reader_close(reader);
}

static bool has_planar_references(const char *path)
{
    if (!path || !*path || strcmp(path, "None") == 0)
        return true;
    file_start start;
    read_start(path, &start);
    if (strstr(start.bytes, "_rlnReferenceImage"))
        return strstr(start.bytes, ".mrcs") != NULL;
    int32_t sizes[3] = {0};
    if (start.size >= sizeof sizes)
        memcpy(sizes, start.bytes, sizeof sizes);
    bool is_cube = sizes[0] == sizes[1] && sizes[1] == sizes[2] && sizes[0] != 0;
    return sizes[2] == 1 || (!is_cube && strstr(path, ".mrcs"));
}

/* RELION 3.1's subtomograms come with a volume for each CTF. */
static bool has_tomograms(const char *path)
{
    file_start start;
    read_start(path, &start);
    return strstr(start.bytes, "\n_rlnTomoName") ||
           (strstr(start.bytes, "\n_rlnCtfImage") && strstr(start.bytes, "\n_rlnCoordinateZ"));
}

static obstacle examine_checkpoint(const char *path, const char *forgotten)
{
    firn_checkpoint *checkpoint = NULL;
    firn_error ignored;
    obstacle found = {""};
    if (firn_checkpoint_open(path, &checkpoint, &ignored) == FIRN_OK &&
        checkpoint->record.format == 0 &&
        firn_checkpoint_load(checkpoint, false, &ignored) == FIRN_OK) {
        found = named("", firn_checkpoint_foreign_kind(checkpoint));
        if (!found.text[0])
            found = named("--", firn_stored_unsupported(&checkpoint->record.stored, forgotten));
    }
    firn_checkpoint_free(checkpoint);
    return found;
}

static obstacle examine(int argc, char *const *argv)
{
    firn_parsed parsed;
    firn_options_scan(&firn_refine_command, argc, argv, &parsed);
    if (parsed.request != FIRN_REQUEST_RUN)
        return named("", NULL);
    const firn_option *unsupported = firn_options_unsupported(&parsed);
    if (unsupported)
        return named("--", unsupported->name);
    const char *checkpoint = firn_option_given_text(&parsed, "continue");
    if (checkpoint)
        return examine_checkpoint(checkpoint, firn_option_given_text(&parsed, "forget"));
    if (has_tomograms(firn_option_given_text(&parsed, "i")))
        return named("", "tomography");
    bool planar = has_planar_references(firn_option_given_text(&parsed, "ref"));
    return named("", planar ? "2D classification" : NULL);
}

/* ---- The next program ---- */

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

static bool is_first_rank(void)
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

firn_status firn_hand_over_refinement(int argc, char *const *argv, firn_error *err)
{
    const char *name = argc > 0 ? argv[0] + firn_path_folder_length(argv[0]) : "";
    if (strncmp(name, "relion_", strlen("relion_")) != 0)
        return FIRN_OK;
    obstacle found = examine(argc, argv);
    if (!found.text[0])
        return FIRN_OK;

    const char *earlier = getenv(HANDED_TO);
    if (earlier)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "firn does not support %s, and '%s', which was handed this job, called "
                         "firn again; put RELION's own %s before it on PATH",
                         found.text, earlier, name);
    char path[PATH_MAX];
    if (!find_next(name, path, sizeof path))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "firn does not support %s, and there is no other %s on PATH to hand this "
                         "job over to; add RELION's programs to PATH, after firn's links",
                         found.text, name);
    if (is_first_rank())
        firn_log_note("firn does not support %s, so it hands this job over to %s", found.text,
                      path);
    return become(path, argc, argv, err);
}
