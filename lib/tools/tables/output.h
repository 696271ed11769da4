/* Writing an edited table, which stays as it is. Each call honours a request to stop, makes the
 * folder, and logs the new file's name. */
#ifndef FIRN_TOOLS_TABLES_OUTPUT_H
#define FIRN_TOOLS_TABLES_OUTPUT_H

#include "tools/tables/table_file.h"

typedef struct {
    const char *path;
    const char *const *input_paths; /* it is an error to write over any of these */
    int input_count;
} firn_table_output;

/* The output's path with a suffix before its extension, as "out_both.star", if that file may be
 * written. The caller frees *path, after a failure too. */
FIRN_NODISCARD firn_status firn_table_output_name(const firn_table_output *output,
                                                  const char *suffix, char **path, firn_error *err);

/* Only that check, for a caller that writes several files and should write all or none. */
FIRN_NODISCARD firn_status firn_table_output_check(const firn_table_output *output,
                                                   const char *suffix, firn_error *err);

FIRN_NODISCARD firn_status firn_table_file_write(const firn_table_file *file,
                                                 const firn_table_output *output, firn_error *err);

/* With only these rows in the table. */
FIRN_NODISCARD firn_status firn_table_file_write_rows(const firn_table_file *file,
                                                      const int64_t *rows, int64_t count,
                                                      const firn_table_output *output,
                                                      const char *suffix, firn_error *err);

/* With only the rows whose mark is as wanted. */
FIRN_NODISCARD firn_status firn_table_file_write_marked(const firn_table_file *file,
                                                        const bool *marks, bool wanted,
                                                        const firn_table_output *output,
                                                        const char *suffix, firn_error *err);

/* The length of a path less the extension of its last part. */
int firn_path_stem_length(const char *path);

#endif
