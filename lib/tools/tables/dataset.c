#include "tools/tables/dataset.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>

#include "base/alloc.h"
#include "base/offenders.h"
#include "io/particles/key_set.h"

#define LARGEST_VALUE 1e15

static firn_status find_uid(const firn_npy *npy, const firn_npy_field **uid, firn_error *err)
{
    *uid = firn_npy_find(npy, "uid");
    if (*uid && firn_npy_is_number(*uid) && (*uid)->kind != 'f' && (*uid)->item_count == 1)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s' has no field uid, by which passthrough files are matched", npy->path);
}

static firn_status match_records(const firn_npy *first, firn_cs_file *file, firn_key_set *known,
                                 firn_error *err)
{
    const firn_npy *npy = &file->npy;
    const firn_npy_field *own = NULL, *wanted = NULL;
    FIRN_TRY(find_uid(npy, &own, err));
    FIRN_TRY(find_uid(first, &wanted, err));
    int32_t place = 0;
    for (int64_t record = 0; record < npy->record_count; record++) {
        uint64_t uid = firn_npy_bits(npy, own, record, 0);
        FIRN_TRY(firn_key_set_add(known, &uid, sizeof uid, &place, err));
        if (place != record)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s': rows %d and %" PRId64 " have the same uid, %" PRIu64, npy->path,
                             place + 1, record + 1, uid);
    }
    FIRN_TRY(FIRN_ALLOCATE(file->records, first->record_count, err));
    firn_offenders absent = {0};
    for (int64_t row = 0; row < first->record_count; row++) {
        uint64_t uid = firn_npy_bits(first, wanted, row, 0);
        FIRN_TRY(firn_key_set_add(known, &uid, sizeof uid, &place, err));
        if (place >= npy->record_count)
            firn_offenders_add(&absent, "row %" PRId64 ": uid %" PRIu64, row + 1, uid);
        file->records[row] = place;
    }
    return firn_offenders_report(&absent, err,
                                 "'%s' lacks particles of '%s'; give the passthrough file of the "
                                 "same job",
                                 npy->path, first->path);
}

firn_status firn_cs_open(const char *const *paths, int path_count, firn_cs_dataset *dataset,
                         firn_error *err)
{
    *dataset = (firn_cs_dataset){0};
    FIRN_TRY(FIRN_ALLOCATE(dataset->files, path_count, err));
    dataset->file_count = path_count;
    FIRN_TRY(firn_npy_read(paths[0], &dataset->files[0].npy, err));
    dataset->row_count = dataset->files[0].npy.record_count;
    for (int i = 1; i < path_count; i++) {
        FIRN_TRY(firn_npy_read(paths[i], &dataset->files[i].npy, err));
        firn_key_set known = {0};
        firn_status status = match_records(&dataset->files[0].npy, &dataset->files[i], &known, err);
        firn_key_set_free(&known);
        FIRN_TRY(status);
    }
    return FIRN_OK;
}

void firn_cs_release(firn_cs_dataset *dataset)
{
    for (int i = 0; i < dataset->file_count; i++) {
        firn_npy_release(&dataset->files[i].npy);
        free(dataset->files[i].records);
    }
    free(dataset->files);
    *dataset = (firn_cs_dataset){0};
}

/* NULL if no file has the field. */
static const firn_npy_field *find(const firn_cs_dataset *dataset, const char *name,
                                  const firn_cs_file **file)
{
    const firn_npy_field *field = NULL;
    for (int i = 0; i < dataset->file_count && !field; i++) {
        *file = &dataset->files[i];
        field = firn_npy_find(&(*file)->npy, name);
    }
    return field;
}

static firn_status refuse_absence(const firn_cs_dataset *dataset, const char *name, firn_error *err)
{
    return firn_fail(
        err, FIRN_BAD_INPUT,
        "'%s' lacks the field %s; give a file of particles or exposures, and its job's passthrough "
        "file with --passthrough",
        dataset->files[0].npy.path, name);
}

static int64_t record_of(const firn_cs_file *file, int64_t row)
{
    return file->records ? file->records[row] : row;
}

bool firn_cs_has(const firn_cs_dataset *dataset, const char *name)
{
    const firn_cs_file *file = NULL;
    return find(dataset, name, &file);
}

int firn_cs_file_with(const firn_cs_dataset *dataset, const char *name)
{
    const firn_cs_file *file = NULL;
    return find(dataset, name, &file) ? (int)(file - dataset->files) : dataset->file_count;
}

int64_t firn_cs_item_count(const firn_cs_dataset *dataset, const char *name)
{
    const firn_cs_file *file = NULL;
    const firn_npy_field *field = find(dataset, name, &file);
    return field ? field->item_count : 0;
}

firn_status firn_cs_any_numbers(const firn_cs_dataset *dataset, const char *name, int item,
                                double *values, firn_error *err)
{
    const firn_cs_file *file = NULL;
    const firn_npy_field *field = find(dataset, name, &file);
    if (!field)
        return refuse_absence(dataset, name, err);
    if (!firn_npy_is_number(field) || item >= field->item_count)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s': field %s does not hold %d number%s a row",
                         file->npy.path, name, item + 1, item ? "s" : "");
    for (int64_t row = 0; row < dataset->row_count; row++)
        values[row] = firn_npy_number(&file->npy, field, record_of(file, row), item);
    return FIRN_OK;
}

firn_status firn_cs_numbers(const firn_cs_dataset *dataset, const char *name, int item,
                            double *values, firn_error *err)
{
    const firn_cs_file *file = NULL;
    FIRN_TRY(firn_cs_any_numbers(dataset, name, item, values, err));
    (void)find(dataset, name, &file);
    firn_offenders offenders = {0};
    for (int64_t row = 0; row < dataset->row_count; row++) {
        if (!(fabs(values[row]) <= LARGEST_VALUE))
            firn_offenders_add(&offenders, "row %" PRId64 ": %g", record_of(file, row) + 1,
                               values[row]);
    }
    return firn_offenders_report(&offenders, err,
                                 "'%s': field %s has impossible values; remove those particles",
                                 file->npy.path, name);
}

bool firn_cs_differs(const firn_cs_dataset *dataset, const char *name, double value)
{
    const firn_cs_file *file = NULL;
    const firn_npy_field *field = find(dataset, name, &file);
    if (!field || !firn_npy_is_number(field))
        return field;
    for (int64_t row = 0; row < dataset->row_count; row++)
        for (int item = 0; item < field->item_count; item++)
            if (firn_npy_number(&file->npy, field, record_of(file, row), item) != value)
                return true;
    return false;
}

static bool is_file_name(const char *text, size_t length)
{
    bool odd = false;
    for (size_t i = 0; i < length; i++) /* no early exit, so that it is vectorised */
        odd |= ((unsigned char)text[i] < ' ') | (text[i] == '"');
    return !odd && length > 0 && length < PATH_MAX;
}

firn_status firn_cs_append_path(const firn_cs_dataset *dataset, const char *name, int64_t row,
                                firn_text *text, firn_error *err)
{
    const firn_cs_file *file = NULL;
    const firn_npy_field *field = find(dataset, name, &file);
    if (!field)
        return refuse_absence(dataset, name, err);
    if (field->kind != 'S' || field->item_count != 1)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s': field %s does not hold text as bytes",
                         file->npy.path, name);
    size_t length = 0;
    const char *path = firn_npy_text(&file->npy, field, record_of(file, row), &length);
    size_t mark = length > 0 && path[0] == '>';
    if (!is_file_name(path + mark, length - mark))
        return firn_fail(err, FIRN_BAD_INPUT, "'%s', row %" PRId64 ": %s is not the name of a file",
                         file->npy.path, record_of(file, row) + 1, name);
    firn_text_append(text, path + mark, length - mark);
    return firn_text_check(text, err);
}
