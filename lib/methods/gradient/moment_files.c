#include "methods/gradient/moment_files.h"

#include "base/alloc.h"
#include "io/mrc.h"

/* That of one part of one class. */
static firn_mrc_layout layout_of(firn_volume_grid grid, double pixel_angstrom)
{
    int side = 2 * firn_volume_grid_for(grid.box_px, grid.padding, grid.box_px).radius;
    return (firn_mrc_layout){.nx = side + 2,
                             .ny = side,
                             .nz = grid.planar ? 1 : side,
                             .pixel_angstrom = pixel_angstrom,
                             .is_stack = grid.planar};
}

/* Where a row starts in such a part. */
static int64_t place_of(const firn_mrc_layout *layout, firn_host_row row)
{
    return ((int64_t)(row.z + layout->nz / 2) * layout->ny + row.y + layout->ny / 2) * layout->nx;
}

static float starting_value(int part)
{
    return part == FIRN_SECOND_MOMENT ? 1 : 0;
}

/* The values start as zeros, whose pages cost nothing and become holes in the file. */
static void put_part(const firn_moments *moments, int part, const firn_mrc_layout *layout,
                     float *values)
{
    int64_t length = (int64_t)layout->nx * layout->ny * layout->nz;
    for (int64_t i = 0; part == FIRN_SECOND_MOMENT && i < length; i += 2)
        values[i] = starting_value(part);
    for (int number = 0; number < firn_host_row_count(moments->grid); number++) {
        firn_host_row row = firn_host_row_at(moments->grid, number);
        for (int64_t x = 0; x < row.inner; x++) {
            const firn_moment *from = &moments->values[row.first + x];
            float *to = values + place_of(layout, row) + 2 * x;
            to[0] = part == FIRN_SECOND_MOMENT ? from->second : from->first[part].re;
            to[1] = part == FIRN_SECOND_MOMENT ? 0 : from->first[part].im;
        }
    }
}

firn_status firn_moments_write(const char *path, const firn_moments *moments, int count,
                               int first_part, int part_count, double pixel_angstrom,
                               firn_error *err)
{
    firn_mrc_layout layout = layout_of(moments->grid, pixel_angstrom);
    int64_t length = (int64_t)layout.nx * layout.ny * layout.nz;
    float *values = NULL;
    FIRN_TRY(FIRN_ALLOCATE(values, length * count * part_count, err));
    for (int i = 0; i < count * part_count; i++)
        put_part(&moments[i % count], first_part + i / count, &layout, values + i * length);
    layout.nz *= count * part_count;
    firn_status status = firn_mrc_write(path, values, &layout, err);
    free(values);
    return status;
}

/* Checks the values, and widens the grid to all that have left their starting state. */
static firn_status survey_part(const char *path, const firn_mrc *file, int part,
                               firn_volume_grid *grid, firn_error *err)
{
    int farthest = 0;
    const float *pair = file->values;
    for (int line = 0; line < file->ny * file->nz; line++) {
        int y = line % file->ny - file->ny / 2, z = line / file->ny - file->nz / 2;
        for (int x = 0; x < file->nx / 2; x++, pair += 2) {
            if (!isfinite(pair[0] + pair[1]) || (part == FIRN_SECOND_MOMENT && pair[0] < 0))
                return firn_fail(err, FIRN_BAD_INPUT, "'%s' holds %g, which is no moment", path,
                                 isfinite(pair[1]) ? pair[0] : pair[1]);
            if (pair[0] != starting_value(part) && x * x + y * y + z * z > farthest)
                farthest = x * x + y * y + z * z;
        }
    }
    int shell = (int)fmin(sqrt(farthest) / grid->padding + 1, grid->box_px / 2);
    grid->radius = grid->padding * shell;
    grid->reach = grid->radius + 1;
    return FIRN_OK;
}

static firn_status take_part(const char *path, const firn_mrc *file, firn_volume_grid kind,
                             int part, firn_moments *moments, firn_error *err)
{
    firn_mrc_layout layout = layout_of(kind, 0);
    if (file->nx != layout.nx || file->ny != layout.ny || file->nz != layout.nz)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has %d x %d x %d values, but a moment of this job has %d x %d x %d",
                         path, file->nx, file->ny, file->nz, layout.nx, layout.ny, layout.nz);
    FIRN_TRY(survey_part(path, file, part, &kind, err));
    FIRN_TRY(firn_moments_grow(moments, kind, err));
    for (int number = 0; number < firn_host_row_count(moments->grid); number++) {
        firn_host_row row = firn_host_row_at(moments->grid, number);
        for (int64_t x = 0; x < row.inner; x++) {
            const float *from = file->values + place_of(&layout, row) + 2 * x;
            firn_moment *to = &moments->values[row.first + x];
            if (part == FIRN_SECOND_MOMENT)
                to->second = from[0];
            else
                to->first[part] = (firn_complex){from[0], from[1]};
        }
    }
    return FIRN_OK;
}

firn_status firn_moments_read(const char *path, firn_volume_grid kind, int part,
                              firn_moments *moments, firn_error *err)
{
    firn_mrc file;
    FIRN_TRY(firn_mrc_read(path, &file, err));
    firn_status status = take_part(path, &file, kind, part, moments, err);
    firn_mrc_free(&file);
    return status;
}
