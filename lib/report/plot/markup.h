/* Users' text in HTML and SVG. */
#ifndef FIRN_REPORT_PLOT_MARKUP_H
#define FIRN_REPORT_PLOT_MARKUP_H

#include <stdint.h>

#include "base/text.h"

/* Appends words so that they stay text, between tags or in a quoted attribute. Bytes that are not
 * UTF-8, and control characters other than newline and tab, become U+FFFD. */
void firn_markup_append(firn_text *text, const char *words);

/* The character at *words, which moves on; U+FFFD for a byte that starts none. */
uint32_t firn_next_character(const char **words);

#endif
