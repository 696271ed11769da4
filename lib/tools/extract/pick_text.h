/* The rows of a file of picks that is a plain table. */
#ifndef FIRN_TOOLS_EXTRACT_PICK_TEXT_H
#define FIRN_TOOLS_EXTRACT_PICK_TEXT_H

#include "tools/extract/filaments.h"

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
