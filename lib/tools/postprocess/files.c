#include "tools/postprocess/files.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "io/mrc_header.h"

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
