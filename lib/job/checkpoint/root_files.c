#include "job/checkpoint/root_files.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_output_ending(const char *ending)
{
    static const char *const patterns[] = {"_it[0-9][0-9][0-9]*_data.star",
                                           "_it[0-9][0-9][0-9]*_model.star",
                                           "_it[0-9][0-9][0-9]*_class[0-9][0-9][0-9].mrc",
                                           "_it[0-9][0-9][0-9]*_class001_unfil.mrc",
                                           "_it[0-9][0-9][0-9]*_classes.mrcs",
                                           "_it[0-9][0-9][0-9]*_optimisation_set.star",
                                           "_optimisation_set.star",
                                           "_data.star",
                                           "_model.star",
                                           "_classes.mrcs",
                                           "_half[12]_model.star",
                                           "_half[12]_class[0-9][0-9][0-9].mrc",
                                           "_skipped.star",
                                           "_solvent_mask.mrc",
                                           "_body[0-9][0-9][0-9].mrc",
                                           "_body[0-9][0-9][0-9]_mask.mrc",
                                           "_half[12]_body[0-9][0-9][0-9]_unfil.mrc",
                                           "_it[0-9][0-9][0-9]*_body[0-9][0-9][0-9].mrc",
                                           "_class[0-9][0-9][0-9].mrc",
                                           "_half[12]_class[0-9][0-9][0-9]_unfil.mrc",
                                           "_unmasked_classes.mrcs"};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        if (fnmatch(patterns[i], ending, 0) == 0)
            return true;
    return false;
}

firn_status firn_root_spare_input(const char *root, const char *input, firn_error *err)
{
    size_t digits = strspn(input, "0123456789");
    input += digits > 0 && input[digits] == '@' ? digits + 1 : 0;
    char real[PATH_MAX], output[PATH_MAX];
    if (!realpath(input, real))
        return FIRN_OK;
    const char *name = real + firn_path_folder_length(real);
    const char *stem = root + firn_path_folder_length(root);
    if (strncmp(name, stem, strlen(stem)) != 0 || !is_output_ending(name + strlen(stem)))
        return FIRN_OK;
    snprintf(output, sizeof output, "%s%s", root, name + strlen(stem));
    if (!firn_file_is_same(output, real))
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "--o %s would replace the input '%s'; give another --o, or copy the input "
                     "elsewhere",
                     root, input);
}

/* ---- The files of earlier jobs ---- */

/* Exact, so that a user's run_it025_data_selected.star and the root run_ct25 are left alone. */
static const char endings_of_refinements[] =
    "((_it[0-9]{3,})?("
    "_(data|model|sampling|optimiser|optimisation_set)[.]star|_classes[.]mrcs|"
    "_[12]moment([0-9]{3,}[.]mrc|[.]mrcs)|"
    "(_half[12])?_(class|body|grad)[0-9]{3,}([.]mrc|_unfil[.]mrc|_mask[.]mrc|_angdist[.]bild)|"
    "(_half[12])?_(class|body)[0-9]{3,}_external_reconstruct(_[a-z_]+)?[.](mrc|star|log)|"
    "_half[12]_model[.]star)|_bodies[.]bild|"
    "_(skipped|views)[.]star|_solvent_mask[.]mrc|_unmasked_classes[.]mrcs)([.]gz)?";

int firn_root_iteration_in(const char *ending)
{
    if (strncmp(ending, "_it", 3) != 0)
        return -1;
    size_t digits = strspn(ending + 3, "0123456789");
    return digits >= 3 && digits < 10 ? (int)strtol(ending + 3, NULL, 10) : -1;
}

static bool is_past(const char *ending, int last_iteration)
{
    int iteration = firn_root_iteration_in(ending);
    return iteration >= 0 ? iteration <= last_iteration
                          : strstr(ending, "_skipped") || strstr(ending, "_mask.") ||
                                strstr(ending, "_bodies.") || strstr(ending, "_unmasked");
}

static bool has_own_files(const firn_earlier_files *list)
{
    for (int i = 0; i < list->count; i++)
        if (list->files[i].stays)
            return true;
    return false;
}

firn_status firn_root_find_earlier(const char *root, const firn_checkpoint *from,
                                   firn_earlier_files *list, firn_error *err)
{
    FIRN_TRY(firn_earlier_files_find(root, endings_of_refinements, list, err));
    if (!from)
        return FIRN_OK;
    firn_earlier_files_keep(list, from->optimiser.path);
    firn_earlier_files_keep(list, from->data_path);
    firn_earlier_files_keep(list, from->models[0].path);
    bool is_own_root = has_own_files(list), has_later_results = false;
    for (int i = 0; is_own_root && i < list->count; i++) {
        firn_earlier_file *file = &list->files[i];
        file->stays |= is_past(file->ending, from->iteration);
        has_later_results |= !file->stays && (firn_root_iteration_in(file->ending) < 0 ||
                                              strstr(file->ending, "_optimiser"));
    }
    /* What a killed run left of its next iteration is simply written again. */
    if (is_own_root && !has_later_results)
        firn_earlier_files_release(list);
    return FIRN_OK;
}

void firn_root_keep_own(firn_earlier_files *list)
{
    if (has_own_files(list))
        firn_earlier_files_release(list);
}
