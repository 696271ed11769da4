/* Which files of a folder belong to which job and iteration. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/sort.h"
#include "report/folder/files.h"

firn_job_path firn_job_file(const char *start, const char *ending)
{
    firn_job_path path;
    for (int packed = 0; packed < 2; packed++) {
        int length =
            snprintf(path.text, sizeof path.text, "%s%s%s", start, ending, packed ? ".gz" : "");
        if (length < (int)sizeof path.text && firn_file_exists(path.text))
            return path;
    }
    return (firn_job_path){""};
}

static firn_job_path folder_of(const char *path)
{
    firn_job_path folder;
    snprintf(folder.text, sizeof folder.text, "%.*s", (int)firn_path_folder_length(path), path);
    return folder;
}

firn_job_path firn_job_named_file(const char *beside, const char *name)
{
    name += firn_path_folder_length(name);
    return *name ? firn_job_file(folder_of(beside).text, name) : (firn_job_path){""};
}

firn_job_path firn_job_named_image(const char *beside, const char *name)
{
    size_t digits = strspn(name, "0123456789"), prefix = name[digits] == '@' ? digits + 1 : 0;
    firn_job_path file = firn_job_named_file(beside, name + prefix), image;
    int length = snprintf(image.text, sizeof image.text, "%.*s%s", (int)prefix, name, file.text);
    return file.text[0] && length < (int)sizeof image.text ? image : (firn_job_path){""};
}

firn_job_path firn_job_project_file(const char *beside, const char *name)
{
    if (!*name)
        return (firn_job_path){""};
    firn_job_path above;
    for (int levels = 0; levels < 3; levels++) {
        snprintf(above.text, sizeof above.text, "%.*s%.*s", (int)firn_path_folder_length(beside),
                 beside, 3 * levels, "../../");
        if (firn_job_file(above.text, name).text[0])
            return firn_job_file(above.text, name);
    }
    return firn_job_file(name, "");
}

firn_job_path firn_job_path_with_slash(const char *path)
{
    struct stat info;
    bool lacks_slash =
        stat(path, &info) == 0 && S_ISDIR(info.st_mode) && !firn_ends_with(path, "/");
    firn_job_path full;
    snprintf(full.text, sizeof full.text, "%s%s", path, lacks_slash ? "/" : "");
    return full;
}

double firn_job_file_seconds(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0
               ? (double)info.st_mtim.tv_sec + 1e-9 * (double)info.st_mtim.tv_nsec
               : 0;
}

/* ---- Names ---- */

/* If the text's first *length bytes end with the mark and a number, takes those off. */
static bool cut_number(const char *text, size_t *length, const char *mark, int *number)
{
    size_t start = *length, mark_length = strlen(mark);
    while (start > 0 && isdigit((unsigned char)text[start - 1]))
        start--;
    if (start == *length || *length - start > 8 || start < mark_length ||
        strncmp(text + start - mark_length, mark, mark_length) != 0)
        return false;
    *number = (int)strtol(text + start, NULL, 10);
    *length = start - mark_length;
    return true;
}

bool firn_cut_set_ending(char *name)
{
    static const char *const endings[] = {"_optimiser.star",   "_data.star",
                                          "_sampling.star",    "_half1_model.star",
                                          "_half2_model.star", "_model.star"};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        if (firn_cut_suffix(name, endings[i]))
            return true;
    return false;
}

/* Takes a root, a stem or a STAR file of a set apart. The caller frees set->stem. */
static firn_status parse_set(const char *path, firn_saved_set *set, firn_error *err)
{
    *set = (firn_saved_set){.number = FIRN_FINAL_SET};
    FIRN_TRY(firn_format(&set->stem, err, "%s", path));
    firn_cut_suffix(set->stem, ".gz");
    firn_cut_set_ending(set->stem);
    set->root_length = strlen(set->stem);
    cut_number(set->stem, &set->root_length, "_it", &set->number);
    set->family_length = set->root_length;
    for (int from = 0; cut_number(set->stem, &set->family_length, "_ct", &from);)
        continue;
    return FIRN_OK;
}

firn_job_path firn_saved_set_model(const char *stem)
{
    firn_job_path path = firn_job_file(stem, "_model.star");
    return path.text[0] ? path : firn_job_file(stem, "_half1_model.star");
}

firn_heading firn_saved_set_heading(const firn_saved_set *set)
{
    return firn_heading_read(firn_job_file(set->stem, "_optimiser.star").text);
}

/* ---- Listing ---- */

static firn_status consider_set(const char *path, firn_saved_sets *list, firn_error *err)
{
    if (!firn_ends_with(path, "_model.star") || firn_ends_with(path, "_half2_model.star"))
        return FIRN_OK;
    FIRN_TRY(FIRN_RESIZE(list->sets, list->count + 1, err));
    FIRN_TRY(parse_set(path, &list->sets[list->count], err));
    list->sets[list->count++].written_s = firn_job_file_seconds(firn_job_file(path, "").text);
    return FIRN_OK;
}

static void consider_postprocess(char *path, firn_saved_sets *list)
{
    double written_s = 0;
    if (firn_cut_suffix(path, "_locres.mrc"))
        written_s = firn_job_file_seconds(firn_job_file(path, "_locres.mrc").text);
    else if (firn_cut_suffix(path, ".star") &&
             (firn_ends_with(path, "postprocess") || firn_job_file(path, "_fsc.xml").text[0]))
        written_s = firn_job_file_seconds(firn_job_file(path, ".star").text);
    if (written_s > list->postprocess_written_s) {
        list->postprocess_written_s = written_s;
        snprintf(list->postprocess.text, sizeof list->postprocess.text, "%s", path);
    }
}

static firn_status list_folder(const char *folder, bool with_postprocess, firn_saved_sets *list,
                               firn_error *err)
{
    firn_text names = {0};
    int cause = firn_folder_list(folder, &names);
    firn_status status = cause ? firn_fail(err, FIRN_IO_ERROR, "cannot list the folder '%s': %s",
                                           folder, strerror(cause))
                               : FIRN_OK;
    for (size_t at = 0; at < names.length && status == FIRN_OK;
         at += strlen(names.bytes + at) + 1) {
        char path[PATH_MAX];
        if (names.bytes[at] == '.' ||
            snprintf(path, sizeof path, "%s%s", folder, names.bytes + at) >= PATH_MAX)
            continue;
        firn_cut_suffix(path, ".gz");
        status = consider_set(path, list, err);
        if (with_postprocess)
            consider_postprocess(path, list);
    }
    firn_text_free(&names);
    return status;
}

/* Of two sets of one iteration, that of the continued run comes last. */
static int compare_sets(const void *first, const void *second)
{
    const firn_saved_set *a = first, *b = second;
    if (a->number != b->number)
        return FIRN_ORDER(a->number, b->number);
    if (a->root_length != b->root_length)
        return FIRN_ORDER(a->root_length, b->root_length);
    return strcmp(a->stem, b->stem);
}

static void drop_set(firn_saved_sets *list, int index)
{
    free(list->sets[index].stem);
    list->count--;
    memmove(&list->sets[index], &list->sets[index + 1],
            (size_t)(list->count - index) * sizeof *list->sets);
}

static bool is_related(const firn_saved_set *a, const firn_saved_set *b)
{
    return a->family_length == b->family_length && memcmp(a->stem, b->stem, a->family_length) == 0;
}

/* Whether a longer, earlier run under the same root has left the set. Times alone would not do,
 * because copying a folder changes them. */
static bool is_left_over(const firn_saved_set *set, const firn_saved_set *previous)
{
    if (set->written_s >= previous->written_s)
        return false;
    firn_heading own = firn_saved_set_heading(set), other = firn_saved_set_heading(previous);
    return own.arguments[0] && strcmp(own.arguments, other.arguments) != 0 &&
           !strstr(own.arguments, "--continue") && !strstr(own.arguments, "--resume");
}

/* Whether the set is a classification's last one again, under the fixed names. The final set of an
 * auto-refinement has one model where the others have two. */
static bool is_copy(const firn_saved_set *set, const firn_saved_set *previous)
{
    return set->number == FIRN_FINAL_SET && !firn_job_file(set->stem, "_optimiser.star").text[0] &&
           !firn_job_file(set->stem, "_model.star").text[0] ==
               !firn_job_file(previous->stem, "_model.star").text[0];
}

/* Keeps one set for each iteration of the wanted one's family, up to that. */
static void keep_line_to(const firn_saved_set *wanted, firn_saved_sets *list)
{
    for (int i = list->count - 1; i >= 0; i--) {
        const firn_saved_set *set = &list->sets[i];
        bool is_rival = wanted->number != FIRN_FINAL_SET && set->number == wanted->number &&
                        strcmp(set->stem, wanted->stem) != 0;
        if (!is_related(set, wanted) || set->number > wanted->number || is_rival ||
            (i + 1 < list->count && set->number == list->sets[i + 1].number))
            drop_set(list, i);
    }
    for (int i = 1; i < list->count && wanted->number == FIRN_FINAL_SET; i++)
        if (is_left_over(&list->sets[i], &list->sets[i - 1]) ||
            is_copy(&list->sets[i], &list->sets[i - 1]))
            while (list->count > i)
                drop_set(list, list->count - 1);
}

firn_status firn_saved_sets_find(const char *path, firn_saved_sets *list, firn_error *err)
{
    bool is_folder = firn_ends_with(path, "/");
    FIRN_TRY(list_folder(folder_of(path).text, is_folder, list, err));
    if (list->count == 0)
        return FIRN_OK;
    qsort(list->sets, (size_t)list->count, sizeof *list->sets, compare_sets);
    const firn_saved_set *newest = list->sets;
    for (int i = 1; i < list->count; i++)
        if (list->sets[i].written_s >= newest->written_s)
            newest = &list->sets[i];
    firn_saved_set wanted;
    FIRN_TRY(parse_set(is_folder ? newest->stem : path, &wanted, err));
    if (is_folder)
        wanted.number = FIRN_FINAL_SET;
    keep_line_to(&wanted, list);
    free(wanted.stem);
    return FIRN_OK;
}

void firn_saved_sets_release(firn_saved_sets *list)
{
    while (list->count > 0)
        drop_set(list, list->count - 1);
    free(list->sets);
    list->sets = NULL;
}

firn_status firn_saved_set_find_whole(const char *stem, firn_job_path *whole, firn_error *err)
{
    firn_saved_sets list = {0};
    bool is_whole = firn_job_file(stem, "_optimiser.star").text[0];
    firn_status status = is_whole || !firn_saved_set_model(stem).text[0]
                             ? FIRN_OK
                             : firn_saved_sets_find(stem, &list, err);
    snprintf(whole->text, sizeof whole->text, "%s", is_whole ? stem : "");
    for (int i = list.count - 1; i >= 0 && !whole->text[0]; i--)
        if (firn_job_file(list.sets[i].stem, "_optimiser.star").text[0])
            snprintf(whole->text, sizeof whole->text, "%s", list.sets[i].stem);
    firn_saved_sets_release(&list);
    return status;
}
