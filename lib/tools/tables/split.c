#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/random.h"
#include "tools/tables/operations.h"

static firn_phrase suffix_of(int64_t part)
{
    firn_phrase suffix;
    (void)snprintf(suffix.text, sizeof suffix.text, "_split%" PRId64, part + 1);
    return suffix;
}

static void order_rows(const firn_split *split, int64_t count, int64_t *rows)
{
    for (int64_t i = 0; i < count; i++) { /* Fisher and Yates, from the inside out */
        firn_draw_key key = {(uint32_t)split->seed, FIRN_DRAW_SHUFFLE, 0, i};
        int64_t j = split->shuffled ? (int64_t)(firn_random_uniform(key, 0) * (double)(i + 1)) : i;
        rows[i] = rows[j];
        rows[j] = i;
    }
}

/* Checks every name before any file is written. RELION 3.1 reads the type's number, and later
 * versions its label. */
static firn_status list_parts(const firn_table_file *file, const firn_table_output *output,
                              firn_table *nodes, firn_error *err)
{
    bool particles = firn_table_has(file->table, "rlnImageName");
    bool micrographs = firn_table_has(file->table, "rlnMicrographName");
    const char *label = particles     ? "ParticleGroupMetadata.star.relion"
                        : micrographs ? "MicrographGroupMetadata.star.relion"
                                      : "MicrographMovieGroupMetadata.star.relion";
    for (int64_t part = 0; part < firn_table_row_count(nodes); part++) {
        char *path = NULL;
        firn_status status = firn_table_output_name(output, suffix_of(part).text, &path, err);
        if (status == FIRN_OK)
            firn_table_set_text(nodes, "rlnPipeLineNodeName", part, path);
        free(path);
        FIRN_TRY(status);
        firn_table_set_integer(nodes, "rlnPipeLineNodeType", part, particles ? 3 : micrographs);
        firn_table_set_text(nodes, "rlnPipeLineNodeTypeLabel", part, label);
    }
    return FIRN_OK;
}

static firn_status write_parts(const firn_table_file *file, const firn_split *split,
                               const firn_table_output *output, firn_error *err)
{
    int64_t count = firn_table_row_count(file->table), *rows = NULL, done = 0, empty_count = 0;
    FIRN_TRY(FIRN_ALLOCATE(rows, count, err));
    order_rows(split, count, rows);
    firn_status status = FIRN_OK;
    for (int64_t part = 0; part < split->part_count && status == FIRN_OK; part++) {
        int64_t size = count - done < split->part_rows ? count - done : split->part_rows;
        status =
            firn_table_file_write_rows(file, rows + done, size, output, suffix_of(part).text, err);
        done += size;
        empty_count += size == 0;
    }
    free(rows);
    if (status == FIRN_OK && done < count)
        firn_log_note("%" PRId64 " rows are in none of the files", count - done);
    if (status == FIRN_OK && empty_count > 0)
        firn_log_warning("the last %" PRId64 " of the files have no rows", empty_count);
    return status;
}

static firn_status write_nodes(const firn_star *list, const firn_table_output *output,
                               firn_error *err)
{
    int folder = (int)firn_path_folder_length(output->path);
    if (folder == 0)
        return FIRN_OK;
    char *path = NULL;
    FIRN_TRY(firn_format(&path, err, "%.*sRELION_OUTPUT_NODES.star", folder, output->path));
    firn_table_output nodes = {path, output->input_paths, output->input_count};
    firn_status status = firn_table_output_check(&nodes, "", err);
    if (status == FIRN_OK)
        status = firn_star_write(list, path, err);
    free(path);
    return status;
}

firn_status firn_rows_split(const firn_table_file *file, firn_split split,
                            const firn_table_output *output, firn_error *err)
{
    if (split.shuffled && split.seed < 0) {
        split.seed = (int)(time(NULL) % INT32_MAX);
        firn_log_note("--random_seed %d repeats this split", split.seed);
    }
    int64_t count = firn_table_row_count(file->table);
    if (count == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has no rows to split", file->path);
    if (split.part_count <= 0)
        split.part_count = (count - 1) / split.part_rows + 1;
    if (split.part_rows <= 0)
        split.part_rows = (count - 1) / split.part_count + 1;
    if (split.part_count > FIRN_MOST_PARTS)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "splitting '%s' would give %" PRId64 " files, but the limit is %d",
                         file->path, split.part_count, FIRN_MOST_PARTS);
    firn_star *list = NULL;
    FIRN_TRY(firn_star_create(&list, err));
    firn_table *nodes = firn_star_add_loop(list, "output_nodes", split.part_count);
    firn_status status = firn_star_check(list, err);
    if (status == FIRN_OK)
        status = list_parts(file, output, nodes, err);
    if (status == FIRN_OK)
        status = write_parts(file, &split, output, err);
    if (status == FIRN_OK)
        status = write_nodes(list, output, err);
    firn_star_free(list);
    return status;
}
