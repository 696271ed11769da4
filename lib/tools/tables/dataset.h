/* A cryoSPARC file and its passthrough files as one table. The rows are
 * those of the first file. A field comes from the first file that has it, matched by uid. */
#ifndef FIRN_TOOLS_TABLES_DATASET_H
#define FIRN_TOOLS_TABLES_DATASET_H

#include "base/text.h"
#include "star/table.h"
#include "tools/tables/npy.h"

typedef struct {
    firn_npy npy;
    int64_t *records; /* for each row; NULL in the first file */
} firn_cs_file;

typedef struct {
    int64_t row_count;
    int file_count;
    firn_cs_file *files;
} firn_cs_dataset;

/* Borrows the paths. Release *dataset after a failure too. Here and below, errors name the file. */
FIRN_NODISCARD firn_status firn_cs_open(const char *const *paths, int path_count,
                                        firn_cs_dataset *dataset, firn_error *err);

void firn_cs_release(firn_cs_dataset *dataset);

bool firn_cs_has(const firn_cs_dataset *dataset, const char *name);

/* The first file that has a field, or file_count. */
int firn_cs_file_with(const firn_cs_dataset *dataset, const char *name);

/* In each row; 0 if the field is absent. */
int64_t firn_cs_item_count(const firn_cs_dataset *dataset, const char *name);

/* Fills values with one item of a field, for each row. */
FIRN_NODISCARD firn_status firn_cs_any_numbers(const firn_cs_dataset *dataset, const char *name,
                                               int item, double *values, firn_error *err);

/* The same, but they must be finite, and within 1e15 of zero. */
FIRN_NODISCARD firn_status firn_cs_numbers(const firn_cs_dataset *dataset, const char *name,
                                           int item, double *values, firn_error *err);

/* Whether a field is there, and any of its items differs from a value in any row. */
bool firn_cs_differs(const firn_cs_dataset *dataset, const char *name, double value);

/* Appends a file's name, without the ">" that an export puts before it. */
FIRN_NODISCARD firn_status firn_cs_append_path(const firn_cs_dataset *dataset, const char *name,
                                               int64_t row, firn_text *text, firn_error *err);

/* Adds RELION's angles, origins, classes and halves to a table of the dataset's rows, if it has
 * alignments. Where there is one for each class, a particle takes that of its likeliest. With
 * upside_down they are for images mirrored in y, and the same map. */
FIRN_NODISCARD firn_status firn_cs_convert_poses(const firn_cs_dataset *dataset, bool upside_down,
                                                 firn_table *table, firn_error *err);

#endif
