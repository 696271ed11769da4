#include "tools/postprocess/files.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "io/mrc_header.h"
#include "volume/map_file.h"

firn_status firn_output_prepare(const char *path, const char *const *inputs, int input_count,
                                firn_error *err)
{
    FIRN_TRY(firn_folder_prepare_for(path, err));
    for (int i = 0; i < input_count; i++) {
        if (!inputs[i])
            continue;
        firn_image_name name = firn_image_name_parse(inputs[i]);
        char *file = NULL;
        FIRN_TRY(firn_format(&file, err, "%.*s", (int)name.path_length, name.path));
        bool same = firn_file_is_same(path, file);
        free(file);
        if (same)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "the output '%s' would replace the input '%s'; choose another --o",
                             path, inputs[i]);
    }
    return FIRN_OK;
}

firn_status firn_halves_check(const char *const paths[2], const firn_mrc maps[2],
                              bool compares_pixels, firn_error *err)
{
    bool pixels_differ = compares_pixels && fabs(maps[0].pixel_angstrom - maps[1].pixel_angstrom) >
                                                FIRN_PIXEL_TOLERANCE_ANGSTROM;
    if (maps[0].nx != maps[1].nx || pixels_differ)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the half maps differ: '%s' has box %d at %g A a pixel, and '%s' has box "
                         "%d at %g A",
                         paths[0], maps[0].nx, maps[0].pixel_angstrom, paths[1], maps[1].nx,
                         maps[1].pixel_angstrom);
    if (memcmp(maps[0].values, maps[1].values, (size_t)firn_cube(maps[0].nx) * sizeof(float)) == 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' and '%s' hold the same map; give the two unfiltered half maps of a "
                         "refinement",
                         paths[0], paths[1]);
    return FIRN_OK;
}

firn_status firn_choose_pixel_size(const char *path, const firn_mrc *map, double given_angstrom,
                                   const char *needed_by, double *pixel_angstrom, firn_error *err)
{
    *pixel_angstrom = given_angstrom > 0 ? given_angstrom : map->pixel_angstrom;
    if (*pixel_angstrom > 0)
        return FIRN_OK;
    if (needed_by)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has no pixel size in its header, and %s needs one; give --angpix",
                         path, needed_by);
    firn_log_warning("'%s' has no pixel size in its header; the output gets 1 A unless you give "
                     "--angpix",
                     path);
    *pixel_angstrom = 1;
    return FIRN_OK;
}
