/* Cutting a micrograph's particles out and writing them. Each thread needs a cutter of its own. */
#ifndef FIRN_TOOLS_EXTRACT_CUTTER_H
#define FIRN_TOOLS_EXTRACT_CUTTER_H

#include "tools/extract/finisher.h"
#include "tools/extract/plan.h"

typedef struct {
    const firn_picks *picks;
    firn_finisher finisher;
    float *micrograph;
    int64_t micrograph_capacity;
    float *box;
    firn_pool pool;

    /* For --premultiply_ctf and --phase_flip. The tables are kept while they stay the same. */
    firn_fourier *transform;
    float micrograph_mean;
    float *wide_box, *ctf, *even_rad;
    int64_t ctf_group; /* from 1; 0 at first */
    firn_defocus ctf_defocus;
} firn_cutter;

/* Whether a plan's rows have the columns that the settings need. */
FIRN_NODISCARD firn_status firn_cutter_check(const firn_picks *picks, const firn_plan *plan,
                                             firn_error *err);

/* Borrows the picks. The caller releases *cutter, also after a failure. */
FIRN_NODISCARD firn_status firn_cutter_start(const firn_picks *picks, firn_cutter *cutter,
                                             firn_error *err);

void firn_cutter_release(firn_cutter *cutter); /* accepts {0} */

/* Writes the stack and then the STAR file, which therefore marks the micrograph as finished. */
FIRN_NODISCARD firn_status firn_cutter_run(firn_cutter *cutter, const firn_plan *plan,
                                           firn_error *err);

#endif
