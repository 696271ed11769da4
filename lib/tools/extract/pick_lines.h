/* The rows of a file of picks, and the helical segments that they describe. */
#ifndef FIRN_TOOLS_EXTRACT_PICK_LINES_H
#define FIRN_TOOLS_EXTRACT_PICK_LINES_H

#include "star/table.h"
#include "tools/extract/settings.h"

enum { FIRN_PICK_FIELDS = 5 };

typedef enum {
    FIRN_PICKS_CENTRES,
    FIRN_PICKS_EMAN,     /* corners and sizes */
    FIRN_PICKS_CRYOLO,   /* the same, not in whole pixels */
    FIRN_PICKS_OUTLINES, /* Ximdisp's four corners around each tube */
} firn_pick_format;

/* A row of a file of picks: x, y, and then what the format adds. */
typedef struct {
    double fields[FIRN_PICK_FIELDS];
    int field_count;
    int64_t line;
    bool has_score;
    double score;
    const char *micrograph;  /* NULL unless the file names it */
    int heading_count;       /* of lines that start a filament, above this one */
    double filament_psi_deg; /* from the ends that the latest of them gives, in EMAN's format */
} firn_pick_line;

/* A table with the helical columns. For tubes, the lines are the two ends of each, or the corners
 * of its outline. The caller frees *out, also after a failure. */
FIRN_NODISCARD firn_status firn_filaments_make(const firn_pick_line *lines, int64_t line_count,
                                               firn_pick_format format,
                                               const firn_filament_settings *helix,
                                               double pixel_angstrom, firn_table **out,
                                               firn_error *err);

/* Checks the columns of a STAR file of segments, and sets the flip ratio. */
FIRN_NODISCARD firn_status firn_filaments_complete(const firn_filament_settings *helix,
                                                   double pixel_angstrom, firn_table *table,
                                                   firn_error *err);

/* The psi prior of a filament that runs by (dx, dy). */
double firn_pick_psi_deg(double dx, double dy);

/* ---- Plain tables ---- */

typedef struct {
    firn_pick_format format; /* the caller's, from the extension; reading may refine it */
    firn_pick_line *lines;
    int64_t count;
} firn_pick_list;

/* Cuts the text up in place; the lines point into it. Every line that is no comment is a row, a
 * heading that names x and y, or a title above such a heading: anything else is an error that gives
 * the line. The caller frees list->lines, also after a failure. */
FIRN_NODISCARD firn_status firn_pick_text_read(char *text, const firn_filament_settings *helix,
                                               firn_pick_list *list, firn_error *err);

#endif
