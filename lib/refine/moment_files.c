#include "refine/moment_files.h"

#include "base/alloc.h"
#include "io/mrc.h"

static firn_mrc_layout layout_of(firn_volume_grid grid, double pixel_angstrom)
{
    int side = 2 * grid.radius;
    return (firn_mrc_layout){.nx = side + 2,
                             .ny = side,
                             .nz = grid.planar ? 1 : side,
                             .pixel_angstrom = pixel_angstrom,
                             .is_stack = grid.planar};
}

/* The moments of a line of a file that has one part of one class. */
static firn_moment *line_of(const firn_moments *moments, int line)
{
    firn_volume_grid grid = moments->grid;
    int y = line % (2 * grid.radius) - grid.radius, z = line / (2 * grid.radius) - grid.radius;
    return moments->values + firn_host_index(grid, 0, y, grid.planar ? 0 : z);
}

firn_status firn_moments_write(const char *path, const firn_moments *moments, int count,
                               int first_part, int part_count, double pixel_angstrom,
                               firn_error *err)
{
    firn_mrc_layout layout = layout_of(moments->grid, pixel_angstrom);
    int line_count = layout.ny * layout.nz;
    layout.nz *= count * part_count;
    float *values = NULL;
    FIRN_TRY(FIRN_ALLOCATE(values, (int64_t)layout.nx * layout.ny * layout.nz, err));
    float *to = values;
    for (int i = 0; i < count * part_count; i++) {
        int part = first_part + i / count;
        for (int line = 0; line < line_count; line++) {
            const firn_moment *from = line_of(&moments[i % count], line);
            for (int x = 0; x < layout.nx / 2; x++) {
                *to++ = part == FIRN_SECOND_MOMENT ? from[x].second : from[x].first[part].re;
                *to++ = part == FIRN_SECOND_MOMENT ? 0 : from[x].first[part].im;
            }
        }
    }
    firn_status status = firn_mrc_write(path, values, &layout, err);
    free(values);
    return status;
}

static firn_status take_part(const char *path, const firn_mrc *file, firn_volume_grid kind,
                             int part, firn_moments *moments, firn_error *err)
{
    kind.radius = moments->values ? moments->grid.radius : file->ny / 2;
    kind.reach = kind.radius + 1;
    firn_mrc_layout layout = layout_of(kind, 0);
    if (file->nx != layout.nx || file->ny != layout.ny || file->nz != layout.nz ||
        file->ny > kind.padding * kind.box_px)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has %d x %d x %d values, which is no moment of this job", path,
                         file->nx, file->ny, file->nz);
    FIRN_TRY(firn_moments_grow(moments, kind, err));
    const float *from = file->values;
    for (int line = 0; line < layout.ny * layout.nz; line++) {
        firn_moment *to = line_of(moments, line);
        for (int x = 0; x < layout.nx / 2; x++, from += 2) {
            if (!isfinite(from[0] + from[1]) || (part == FIRN_SECOND_MOMENT && from[0] < 0))
                return firn_fail(err, FIRN_BAD_INPUT, "'%s' holds %g, which is no moment", path,
                                 isfinite(from[1]) ? from[0] : from[1]);
            if (part == FIRN_SECOND_MOMENT)
                to[x].second = from[0];
            else
                to[x].first[part] = (firn_complex){from[0], from[1]};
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
