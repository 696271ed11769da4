/* Private to lib/tools/tables: cryoSPARC's alignments as RELION's angles, origins, classes and
 * halves. */
#ifndef FIRN_TOOLS_TABLES_CRYOSPARC_POSES_H
#define FIRN_TOOLS_TABLES_CRYOSPARC_POSES_H

#include "star/table.h"
#include "tools/tables/dataset.h"

/* Adds the columns to a table of the dataset's rows, if it has alignments. Where there is one for
 * each class, a particle takes that of its likeliest. With upside_down they are for images mirrored
 * in y, and the same map. */
FIRN_NODISCARD firn_status firn_cs_convert_poses(const firn_cs_dataset *dataset, bool upside_down,
                                                 firn_table *table, firn_error *err);

#endif
