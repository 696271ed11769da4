#include "io/tomography/optimisation_set.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "io/stack.h"

static const char *const labels[3] = {"rlnTomoParticlesFile", "rlnTomoTomogramsFile",
                                      "rlnTomoTrajectoriesFile"};

static bool is_named(const char *path)
{
    return path && path[0] != '\0' && strcmp(path, "None") != 0;
}

/* A file that is nowhere keeps its name, since it may not be needed. */
static firn_status settle_paths(firn_table *block, const char *set_path, firn_error *err)
{
    int moved = 0;
    for (int c = 0; c < firn_table_column_count(block); c++) {
        const char *label = firn_table_label(block, c), *name = NULL;
        char *path = NULL;
        bool beside_set = false;
        if (firn_table_type(block, c) == FIRN_STAR_TEXT)
            name = firn_table_texts(block, label)[0];
        if (is_named(name) &&
            firn_locate_file(name, set_path, &path, &beside_set, err) == FIRN_OK && beside_set)
            firn_table_set_text(block, label, 0, path);
        moved += beside_set;
        free(path);
    }
    if (moved > 0)
        firn_log_note("files of '%s' were found from its folder, not from the working directory",
                      set_path);
    return firn_table_check(block, err);
}

firn_status firn_optimisation_set_read(const char *path, firn_star **out, firn_error *err)
{
    FIRN_TRY(firn_star_read(path, out, err));
    while (firn_star_block_count(*out) > 0) {
        firn_table *block = firn_star_block(*out, 0);
        if (firn_table_row_count(block) == 1 &&
            (firn_table_has(block, labels[0]) || firn_table_has(block, labels[1])))
            return settle_paths(block, path, err);
        firn_table_free(firn_star_take(*out, 0));
    }
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s' is no optimisation set, which has one %s and one %s; particles and "
                     "tomograms have options of their own",
                     path, labels[0], labels[1]);
}

const char *firn_optimisation_set_entry(const firn_star *set, const char *label)
{
    const char *const *names = firn_table_texts(firn_star_block(set, 0), label);
    return names && is_named(names[0]) ? names[0] : NULL;
}

static firn_status take_names(const firn_star *set, const char *set_path, char **paths[3],
                              firn_error *err)
{
    for (int i = 0; i < 3; i++) {
        const char *name = firn_optimisation_set_entry(set, labels[i]);
        bool beside_set = false;
        if (*paths[i] || !name)
            continue;
        FIRN_TRY_IN(firn_locate_file(name, set_path, paths[i], &beside_set, err), err, "'%s': %s",
                    set_path, labels[i]);
    }
    return FIRN_OK;
}

firn_status firn_tomo_files_find(const char *set_path, const char *particles, const char *tomograms,
                                 const char *trajectories, firn_tomo_files *out, firn_error *err)
{
    *out = (firn_tomo_files){0};
    const char *given[3] = {particles, tomograms, trajectories};
    char **paths[3] = {&out->particles, &out->tomograms, &out->trajectories};
    bool beside = false;
    for (int i = 0; i < 3; i++)
        if (is_named(given[i]))
            FIRN_TRY(firn_locate_file(given[i], "", paths[i], &beside, err));
    if (is_named(set_path)) {
        firn_star *set = NULL;
        firn_status status = firn_optimisation_set_read(set_path, &set, err);
        if (status == FIRN_OK)
            status = take_names(set, set_path, paths, err);
        firn_star_free(set);
        FIRN_TRY(status);
    }
    if (out->particles && out->tomograms)
        return FIRN_OK;
    const char *missing = out->particles ? "tomograms" : "particles";
    if (is_named(set_path))
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' names no %s; add %s, or give that file too",
                         set_path, missing, labels[out->particles != NULL]);
    return firn_fail(err, FIRN_BAD_INPUT,
                     "no %s are given; give an optimisation set, or both particles and tomograms",
                     missing);
}

void firn_tomo_files_release(firn_tomo_files *files)
{
    free(files->particles);
    free(files->tomograms);
    free(files->trajectories);
    *files = (firn_tomo_files){0};
}

firn_status firn_optimisation_set_write(const char *path, const char *particles,
                                        const char *tomograms, const char *trajectories,
                                        firn_error *err)
{
    firn_star *set = NULL;
    FIRN_TRY(firn_star_create(&set, err));
    firn_table *block = firn_star_add_pairs(set, "");
    firn_table_put_text(block, labels[0], particles);
    firn_table_put_text(block, labels[1], tomograms);
    if (is_named(trajectories))
        firn_table_put_text(block, labels[2], trajectories);
    firn_status status = firn_star_write(set, path, err);
    firn_star_free(set);
    return status;
}
