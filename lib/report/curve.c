#include "report/curve.h"

int firn_curve_last_shell_above(int box_px, const double *fsc, double threshold)
{
    int shell = 0;
    while (shell < box_px / 2 && fsc[shell + 1] >= threshold)
        shell++;
    return shell;
}

double firn_shell_angstrom(firn_map_grid grid, double shell)
{
    return shell > 0 ? grid.box_px * grid.pixel_angstrom / shell : 999;
}

firn_table *firn_curve_add_shells(firn_map_grid grid, const char *name, firn_star *star)
{
    firn_table *table = firn_star_add_loop(star, name, grid.box_px / 2 + 1);
    for (int j = 0; j <= grid.box_px / 2; j++) {
        firn_table_set_integer(table, "rlnSpectralIndex", j, j);
        firn_table_set_real(table, "rlnResolution", j, 1 / firn_shell_angstrom(grid, j));
        firn_table_set_real(table, "rlnAngstromResolution", j, firn_shell_angstrom(grid, j));
    }
    return table;
}
