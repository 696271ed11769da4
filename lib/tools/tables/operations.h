/* What can be done with a table that is open for editing. */
#ifndef FIRN_TOOLS_TABLES_OPERATIONS_H
#define FIRN_TOOLS_TABLES_OPERATIONS_H

#include "base/buffer.h"
#include "geometry/symmetry.h"
#include "tools/tables/output.h"

/* ---- Columns. A label that only the optics table has is changed there. ---- */

FIRN_NODISCARD firn_status firn_column_require(const firn_table_file *file, const char *label,
                                               firn_error *err);

/* Gives every row a value, which must suit the label. Adds the column if it is absent. */
FIRN_NODISCARD firn_status firn_column_fill(firn_table_file *file, const char *label,
                                            const char *value, firn_error *err);

/* The same with the values of another column of the file's table. */
FIRN_NODISCARD firn_status firn_column_copy(firn_table_file *file, const char *label,
                                            const char *source_label, firn_error *err);

/* value * factor + addend. A column of integers keeps the whole part. */
FIRN_NODISCARD firn_status firn_column_scale(firn_table_file *file, const char *label,
                                             double factor, double addend, firn_error *err);

FIRN_NODISCARD firn_status firn_column_remove(firn_table_file *file, const char *label,
                                              firn_error *err);

/* ---- Choosing rows. Marks have an entry for each row, and start as false. ---- */

/* The ends are included; nan and inf lie in no range. */
FIRN_NODISCARD firn_status firn_mark_range(const firn_table_file *file, const char *label,
                                           double lowest, double highest, bool *marks,
                                           firn_error *err);

FIRN_NODISCARD firn_status firn_mark_substring(const firn_table_file *file, const char *label,
                                               const char *part, bool *marks, firn_error *err);

/* The particles that have a later one of their micrograph within a distance, once both are shifted
 * to their origins. Coordinates are in pixels of micrograph_pixel_angstrom or, if that is not
 * positive, in those of the first optics group's micrographs or else images. */
FIRN_NODISCARD firn_status firn_mark_duplicates(const firn_table_file *file,
                                                double distance_angstrom,
                                                double micrograph_pixel_angstrom, bool *marks,
                                                firn_error *err);

/* In each of two files, the rows that have a match in the other. One label of text must be equal;
 * up to three of numbers, ending at the first NULL, form points within a distance. */
FIRN_NODISCARD firn_status firn_mark_matches(const firn_table_file files[2],
                                             const char *const labels[3], double distance,
                                             bool *const marks[2], firn_error *err);

/* The images whose mean or deviation is not finite, or lies more than so many standard deviations
 * from that of the others. The label names images of stacks, or whole MRC or TIFF files. */
FIRN_NODISCARD firn_status firn_mark_outliers(const firn_table_file *file, const char *label,
                                              double deviations, bool *marks, firn_error *err);

/* ---- The poses of particles, in either layout ---- */

typedef struct {
    const char *label;
    bool in_pixels;
} firn_origin_column;

/* The column that holds the origins along an axis from 0 to 2, or that would be added for them. */
firn_origin_column firn_origin_column_of(const firn_table_file *file, int axis);

/* Shifts each particle so that a point of the map, in its image's pixels, comes to the centre. */
FIRN_NODISCARD firn_status firn_poses_recentre(firn_table_file *file, firn_vector point_px,
                                               firn_error *err);

/* Follows each row by its mates: the same image, seen through each other operator. */
FIRN_NODISCARD firn_status firn_poses_expand(firn_table_file *file, const firn_symmetry *symmetry,
                                             firn_error *err);

/* Places along a helix, in subunits from a segment's centre: first + i * step. */
typedef struct {
    double twist_deg, rise_angstrom;
    double first, step;
    int count;
} firn_helical_places;

/* Replaces each row by one for each place. */
FIRN_NODISCARD firn_status firn_poses_expand_helix(firn_table_file *file,
                                                   const firn_helical_places *places,
                                                   firn_error *err);

/* ---- Whole tables ---- */

/* Changes rlnRandomSubset, and nothing else, so that all copies of a particle share a half. The
 * diameter is that of firn_particles_options. */
FIRN_NODISCARD firn_status firn_rows_mend_halves(firn_table_file *file, double diameter_angstrom,
                                                 firn_error *err);

/* Leaves the rows of all in the first file; the others can then only be closed. Columns that some
 * lack are dropped with a warning, unless they are aberrations, which are zero where absent. Optics
 * groups are joined if their names and all their values agree. Particles of the old layout are
 * converted if others have an optics table. */
FIRN_NODISCARD firn_status firn_tables_combine(firn_table_file *files, int count, firn_pool *pool,
                                               firn_error *err);

/* Warns of the texts that a column has more than once. */
FIRN_NODISCARD firn_status firn_rows_warn_of_repeats(const firn_table_file *file, const char *label,
                                                     firn_error *err);

enum { FIRN_MOST_PARTS = 100000 };

/* At least one of the counts is positive; the other then follows from the number of rows. */
typedef struct {
    int64_t part_count, part_rows;
    bool shuffled;
    int seed; /* negative: from the clock */
} firn_split;

/* Fills the files "_split1", "_split2"... in turn. If the output's path has a folder,
 * RELION_OUTPUT_NODES.star there lists them for RELION's pipeliner. */
FIRN_NODISCARD firn_status firn_rows_split(const firn_table_file *file, firn_split split,
                                           const firn_table_output *output, firn_error *err);

enum { FIRN_MOST_BINS = 5000 };

typedef struct {
    int bin_count;          /* if not positive, by the rule of Freedman and Diaconis */
    double lowest, highest; /* if infinite, those of the values */
    bool in_percent, cumulative;
} firn_histogram;

/* Logs the quartiles and the bins, and draws them in a file named like the output, with ".eps". */
FIRN_NODISCARD firn_status firn_rows_histogram(const firn_table_file *file, const char *label,
                                               firn_histogram histogram,
                                               const firn_table_output *output, firn_error *err);

#endif
