#include "io/particles/particles.h"
#include "tools/tables/operations.h"

/* A particle set sorts its rows, so each carries its place in the file. */
#define ROW_LABEL "firnRow"

static firn_status load_particles(const firn_table_file *file, double diameter_angstrom,
                                  firn_particles **out, firn_error *err)
{
    static const char *const used[] = {"rlnCoordinateX",
                                       "rlnCoordinateY",
                                       "rlnOriginXAngst",
                                       "rlnOriginYAngst",
                                       "rlnOriginX",
                                       "rlnOriginY",
                                       NULL};
    FIRN_TRY(firn_table_require_finite(file->table, used, file->path, err));
    firn_star *copy = NULL;
    FIRN_TRY(firn_star_copy(file->document, &copy, err));
    firn_table *table = firn_star_find(copy, firn_table_name(file->table));
    for (int64_t row = 0; row < firn_table_row_count(table); row++)
        firn_table_set_integer(table, ROW_LABEL, row, row);
    const firn_particles_options options = {.pixel_angstrom = file->pixel_angstrom,
                                            .diameter_angstrom = diameter_angstrom,
                                            .rows_only = true};
    return firn_particles_adopt(copy, file->path, &options, out, err);
}

static firn_status copy_halves(const firn_particles *particles, firn_table_file *file,
                               firn_error *err)
{
    const int64_t *rows = firn_table_integers(particles->table, ROW_LABEL);
    if (!rows)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s': block data_%s is not the one of the particles",
                         file->path, firn_table_name(file->table));
    int64_t *halves = NULL;
    FIRN_TRY(firn_table_edit_integers(file->table, "rlnRandomSubset", &halves, err));
    for (int64_t id = 0; id < particles->count; id++)
        halves[rows[id]] = particles->half[id];
    return FIRN_OK;
}

firn_status firn_rows_mend_halves(firn_table_file *file, double diameter_angstrom, firn_error *err)
{
    firn_particles *particles = NULL;
    FIRN_TRY(firn_input_require(file, "rlnRandomSubset", err));
    FIRN_TRY(load_particles(file, diameter_angstrom, &particles, err));
    firn_status status = firn_particles_mend_halves(particles, err);
    if (status == FIRN_OK)
        status = copy_halves(particles, file, err);
    firn_particles_free(particles);
    return status;
}
