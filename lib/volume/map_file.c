#include "volume/map_file.h"

#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/math.h"

firn_map_grid firn_map_file_grid(const char *path, const firn_mrc *mrc, firn_map_grid wanted)
{
    double own = mrc->pixel_angstrom;
    if (own <= 0)
        firn_log_warning("'%s' has no pixel size in its header; taking %g A", path,
                         wanted.pixel_angstrom);
    bool same = own <= 0 || fabs(own - wanted.pixel_angstrom) <= FIRN_PIXEL_TOLERANCE_ANGSTROM;
    return (firn_map_grid){mrc->nx, same ? wanted.pixel_angstrom : own};
}

firn_map_origin firn_map_file_origin(firn_map_origin origin, firn_map_grid from, firn_map_grid to)
{
    firn_map_frame frame = firn_cube_frame(from.box_px, from.pixel_angstrom, origin);
    return firn_origin_resized(&frame, (const int[3]){to.box_px, to.box_px, to.box_px},
                               to.pixel_angstrom);
}

static firn_status resample_image(const float *image, firn_map_grid from, firn_map_grid to,
                                  float **out, firn_error *err)
{
    firn_image_resampler *resampler = NULL;
    FIRN_TRY(firn_image_resampler_create(from, to, &resampler, err));
    firn_status status = FIRN_ALLOCATE(*out, firn_map_value_count(to.box_px, true), err);
    if (status == FIRN_OK)
        firn_image_resampler_apply(resampler, image, *out);
    firn_image_resampler_free(resampler);
    return status;
}

firn_status firn_map_file_move(const char *path, firn_map_grid from, firn_map_grid to, bool planar,
                               float **map, firn_error *err)
{
    float *moved = NULL;
    FIRN_TRY((planar ? resample_image : firn_map_resample)(*map, from, to, &moved, err));
    free(*map);
    *map = moved;
    for (int64_t i = 0; i < firn_map_value_count(to.box_px, planar); i++)
        if (moved[i] != 0)
            return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s' (box %d at %g A a pixel) is all zero within the job's box (%d at "
                     "%g A); check its centre and its pixel size",
                     path, from.box_px, from.pixel_angstrom, to.box_px, to.pixel_angstrom);
}

firn_status firn_map_file_read(const char *path, bool planar, bool allow_zero, firn_mrc *out,
                               firn_error *err)
{
    if (!planar)
        return firn_mrc_read_map(path, allow_zero, out, err);
    FIRN_TRY(firn_mrc_read(path, out, err));
    bool finite = true, zero = true;
    for (int64_t i = 0; i < (int64_t)out->nx * out->ny; i++) {
        finite &= isfinite(out->values[i]) != 0;
        zero &= out->values[i] == 0;
    }
    firn_status status = FIRN_OK;
    if (out->nx != out->ny || out->nz != 1)
        status = firn_fail(
            err, FIRN_BAD_INPUT,
            "'%s' has %d x %d x %d values, but a 2D classification needs one square image", path,
            out->nx, out->ny, out->nz);
    else if (!finite || (zero && !allow_zero))
        status =
            firn_fail(err, FIRN_BAD_INPUT, "'%s' is %s", path, finite ? "all zero" : "not finite");
    if (status != FIRN_OK)
        firn_mrc_free(out);
    return status;
}

char *firn_name_other_half(char *path)
{
    char *digit = NULL;
    for (char *at = path + firn_path_folder_length(path); (at = strstr(at, "half")); at++)
        if (at[4] == '1' || at[4] == '2')
            digit = at + 4;
    if (digit)
        *digit = *digit == '1' ? '2' : '1';
    return digit;
}
