/* The parts of a page that show starts and their evidence. */
#ifndef FIRN_TOOLS_INITIAL_PAGE_H
#define FIRN_TOOLS_INITIAL_PAGE_H

#include "tools/initial/starts.h"

/* All of them, for starts that have been ranked. */
void firn_starts_append_results(const firn_starts *all, firn_text *page);

/* From the blocks of firn_starts_tabulate. The trials' folders start with `folder`. */
void firn_starts_append_table(const firn_star *star, const char *folder, firn_text *page);

void firn_match_append_chart(const firn_match *match, firn_text *page);

#endif
