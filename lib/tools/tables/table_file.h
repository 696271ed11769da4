/* A STAR or cryoSPARC file that is open for editing, and the table in it that is to be edited.
 *
 * Unlike a particle set, it keeps the file's layout and the order of its rows, and needs no
 * column until an operation does. Every error names the file. */
#ifndef FIRN_TOOLS_TABLES_TABLE_FILE_H
#define FIRN_TOOLS_TABLES_TABLE_FILE_H

#include "io/particles/key_set.h"
#include "star/star.h"
#include "tools/tables/cryosparc.h"

typedef struct {
    const char *table_name; /* NULL for the particles, micrographs or movies, else the first loop */
    bool table_alone;       /* the other blocks are dropped */
    double pixel_angstrom;  /* counts if positive, unless an optics table has the size */
    firn_cryosparc_options cryosparc;
} firn_table_options;

typedef struct {
    const char *path;
    firn_star *document;
    firn_table *table;
    firn_table *optics; /* NULL without one, and if it is the table */
    double pixel_angstrom;
} firn_table_file;

/* Borrows the first path; any others are its passthrough files. Close it after a failure too. */
FIRN_NODISCARD firn_status firn_table_file_open(const char *const *paths, int path_count,
                                                const firn_table_options *options,
                                                firn_table_file *file, firn_error *err);

void firn_table_file_close(firn_table_file *file); /* accepts {0} */

/* Leaves the table alone in its document. */
FIRN_NODISCARD firn_status firn_table_file_drop_other_blocks(firn_table_file *file,
                                                             firn_error *err);

/* An error that lists the table's columns, unless the label is one of them. */
FIRN_NODISCARD firn_status firn_input_require(const firn_table_file *file, const char *label,
                                              firn_error *err);

/* An error that lists the lines where a column holds nan or inf. An absent column passes. */
FIRN_NODISCARD firn_status firn_input_require_finite(const firn_table_file *file, const char *label,
                                                     firn_error *err);

/* A column of text, valid until it is changed. */
FIRN_NODISCARD firn_status firn_input_texts(const firn_table_file *file, const char *label,
                                            const char *const **texts, firn_error *err);

/* ---- A value for each row, in an array that the caller frees, after a failure too ---- */

/* A column of any type. The numbers must be finite, and text must spell them. */
FIRN_NODISCARD firn_status firn_input_numbers(const firn_table_file *file, const char *label,
                                              double **values, firn_error *err);

/* The same for choosing and counting rows, where nan and inf may occur. */
FIRN_NODISCARD firn_status firn_input_scores(const firn_table_file *file, const char *label,
                                             double **values, firn_error *err);

/* The row of the optics table. */
FIRN_NODISCARD firn_status firn_input_optics_rows(const firn_table_file *file, int64_t **rows,
                                                  firn_error *err);

/* The pixel size of the images, from wherever the file's layout has it. */
FIRN_NODISCARD firn_status firn_input_pixels(const firn_table_file *file, double **pixel_angstrom,
                                             firn_error *err);

/* The number of its text in a set, to which new texts are added. */
FIRN_NODISCARD firn_status firn_input_classify(const firn_table_file *file, const char *label,
                                               firn_key_set *known, int32_t **numbers,
                                               firn_error *err);

#endif
