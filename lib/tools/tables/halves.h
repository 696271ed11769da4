/* The half sets of a sheet of particles. */
#ifndef FIRN_TOOLS_TABLES_HALVES_H
#define FIRN_TOOLS_TABLES_HALVES_H

#include "tools/tables/sheet.h"

/* Changes rlnRandomSubset, and nothing else, so that all copies of a particle share a half. The
 * diameter is that of firn_particles_options. */
FIRN_NODISCARD firn_status firn_sheet_mend_halves(firn_sheet *sheet, double diameter_angstrom,
                                                  firn_error *err);

#endif
