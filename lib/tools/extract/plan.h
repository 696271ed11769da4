/* What is to be done for one micrograph, checked before any pixel is read. */
#ifndef FIRN_TOOLS_EXTRACT_PLAN_H
#define FIRN_TOOLS_EXTRACT_PLAN_H

#include "io/mrc.h"
#include "tools/extract/picks.h"

typedef struct {
    int micrograph;
    char *stack_path, *star_path;
    int64_t particle_count;
    bool is_finished; /* by an earlier run */
    bool is_empty;    /* it has a file of picks that gives none */
    /* What the stack was made from, kept as a comment in its STAR file, so that
     * --only_do_unfinished keeps only what this run would make too. */
    char fingerprint[96];

    /* The rest is set only if there are particles to extract. */
    firn_table *table; /* their rows, complete */
    char *micrograph_path;
    bool beside_star;
    firn_mrc_layout layout;
    int64_t edge_count;     /* segments that were left out, because they cross the edge */
    bool fills_only_corner; /* no pick lies beyond the micrograph's middle, in x or y */
} firn_plan;

/* Only the names of the outputs. In both calls the caller releases *plan, also after a failure. */
FIRN_NODISCARD firn_status firn_plan_name(const firn_picks *picks, int micrograph, firn_plan *plan,
                                          firn_error *err);

FIRN_NODISCARD firn_status firn_plan_make(const firn_picks *picks, int micrograph, firn_plan *plan,
                                          firn_error *err);

void firn_plan_release(firn_plan *plan); /* accepts {0} */

/* Fails if a file that is to be written is one of the job's STAR files. */
FIRN_NODISCARD firn_status firn_plan_check_output(const firn_extract_settings *settings,
                                                  const char *path, firn_error *err);

#endif
