#include "tools/tables/output.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "methods/bodies/files.h"

int firn_path_stem_length(const char *path)
{
    const char *dot = strrchr(path + firn_path_folder_length(path), '.');
    return (int)(dot ? (size_t)(dot - path) : strlen(path));
}

/* These would mislead other programs, or replace the images that a file names. */
static bool suits_star_file(const char *path)
{
    static const char *const others[] = {"/",     ".gz",  ".cs",  ".mrc",
                                         ".mrcs", ".map", ".tif", ".tiff"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (firn_ends_with(path, others[i]))
            return false;
    return *path;
}

firn_status firn_table_output_name(const firn_table_output *output, const char *suffix, char **path,
                                   firn_error *err)
{
    int stem = firn_path_stem_length(output->path);
    FIRN_TRY(firn_format(path, err, "%.*s%s%s", stem, output->path, suffix, output->path + stem));
    if (!suits_star_file(output->path))
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "--o '%s': the output is a plain STAR file; give a name that ends in .star",
            output->path);
    FIRN_TRY(firn_folder_prepare_for(*path, err)); /* first, or "new/../in.star" would pass */
    for (int i = 0; i < output->input_count; i++)
        if (firn_file_is_same(*path, output->input_paths[i]))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "writing '%s' would replace the input '%s'; give another --o", *path,
                             output->input_paths[i]);
    return FIRN_OK;
}

firn_status firn_table_output_check(const firn_table_output *output, const char *suffix,
                                    firn_error *err)
{
    char *path = NULL;
    firn_status status = firn_table_output_name(output, suffix, &path, err);
    free(path);
    return status;
}

static firn_status write_document(const firn_star *document, int64_t row_count,
                                  const firn_table_output *output, const char *suffix,
                                  firn_error *err)
{
    FIRN_TRY(firn_pipeline_check_stop(err));
    char *path = NULL;
    firn_status status = firn_table_output_name(output, suffix, &path, err);
    if (status == FIRN_OK)
        status = firn_star_write(document, path, err);
    if (status == FIRN_OK)
        firn_log_line(" Written: %s with %" PRId64 " row%s", path, row_count,
                      row_count == 1 ? "" : "s");
    free(path);
    return status;
}

firn_status firn_table_file_write(const firn_table_file *file, const firn_table_output *output,
                                  firn_error *err)
{
    firn_body_poses_remove_unmatched(file->document);
    return write_document(file->document, firn_table_row_count(file->table), output, "", err);
}

firn_status firn_table_file_write_rows(const firn_table_file *file, const int64_t *rows,
                                       int64_t count, const firn_table_output *output,
                                       const char *suffix, firn_error *err)
{
    firn_star *copy = NULL;
    FIRN_TRY(firn_star_copy(file->document, &copy, err));
    firn_table *table = firn_star_find(copy, firn_table_name(file->table));
    if (table == firn_star_find(copy, "particles")) /* they go row by row with the old order */
        firn_body_poses_remove(copy);
    firn_status status = firn_table_select_rows(table, rows, count, err);
    if (status == FIRN_OK)
        status = write_document(copy, count, output, suffix, err);
    firn_star_free(copy);
    return status;
}

firn_status firn_table_file_write_marked(const firn_table_file *file, const bool *marks,
                                         bool wanted, const firn_table_output *output,
                                         const char *suffix, firn_error *err)
{
    int64_t *rows = NULL, count = 0, total = firn_table_row_count(file->table);
    FIRN_TRY(FIRN_ALLOCATE(rows, total, err));
    for (int64_t row = 0; row < total; row++)
        if (marks[row] == wanted)
            rows[count++] = row;
    firn_status status =
        count > 0 || *suffix
            ? firn_table_file_write_rows(file, rows, count, output, suffix, err)
            : firn_fail(err, FIRN_BAD_INPUT,
                        "the selection keeps no row of '%s', which has %" PRId64 "; widen it, and "
                        "see the values with --hist_column",
                        file->path, total);
    free(rows);
    return status;
}
