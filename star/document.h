/* Private to star/: how a document is laid out. */
#ifndef FIRN_STAR_DOCUMENT_H
#define FIRN_STAR_DOCUMENT_H

#include "base/text.h"
#include "star/column.h"

struct firn_star {
    struct firn_table **blocks;
    int block_count, block_capacity;
    atomic_int last_found;
    firn_text comments; /* whole lines, each with its "#" */
    bool failed;        /* adding a block ran out of memory */
};

#endif
