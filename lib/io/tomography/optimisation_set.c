#include "io/tomography/optimisation_set.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "io/stack.h"
#include "star/star.h"

static const char *const labels[3] = {"rlnTomoParticlesFile", "rlnTomoTomogramsFile",
                                      "rlnTomoTrajectoriesFile"};

static bool is_named(const char *path)
{
    return path && path[0] != '\0' && strcmp(path, "None") != 0;
}

static firn_status find_block(const firn_star *set, const firn_table **block, firn_error *err)
{
    for (int b = 0; b < firn_star_block_count(set); b++) {
        *block = firn_star_block(set, b);
        if (firn_table_row_count(*block) == 1 &&
            (firn_table_has(*block, labels[0]) || firn_table_has(*block, labels[1])))
            return FIRN_OK;
    }
    return firn_fail(err, FIRN_BAD_INPUT,
                     "it is no optimisation set, which has one %s and one %s; particles and "
                     "tomograms have options of their own",
                     labels[0], labels[1]);
}

static firn_status take_names(const firn_star *set, const char *set_path, char **paths[3],
                              firn_error *err)
{
    const firn_table *block = NULL;
    FIRN_TRY(find_block(set, &block, err));
    for (int i = 0; i < 3; i++) {
        const char *const *names = firn_table_texts(block, labels[i]);
        bool beside_set = false;
        if (*paths[i] || !names || !is_named(names[0]))
            continue;
        FIRN_TRY_IN(firn_locate_file(names[0], set_path, paths[i], &beside_set, err), err, "%s",
                    labels[i]);
        if (beside_set)
            firn_log_note("'%s' was found from the optimisation set's folder", *paths[i]);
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
        FIRN_TRY(firn_star_read(set_path, &set, err));
        firn_status status = take_names(set, set_path, paths, err);
        firn_star_free(set);
        FIRN_TRY_IN(status, err, "'%s'", set_path);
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
