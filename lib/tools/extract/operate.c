/* --operate_on: finishing the images of a stack. */
#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "base/progress.h"
#include "base/text.h"
#include "io/image_file.h"
#include "io/mrc_header.h"
#include "tools/extract/finisher.h"
#include "tools/extract/settings.h"

typedef struct {
    const firn_extract_settings *settings;
    char *path;
    firn_image_file *file;
    firn_mrc_layout layout;
    firn_finisher finisher;
    firn_mrc_writer *writer;
    float *image;
} operation;

static firn_status open_files(operation *work, firn_error *err)
{
    const firn_extract_settings *settings = work->settings;
    firn_image_name name = firn_image_name_parse(settings->operate_on);
    FIRN_TRY(firn_format(&work->path, err, "%.*s",
                         (int)(name.path + name.path_length - settings->operate_on),
                         settings->operate_on));
    if (firn_ends_with(work->path, ".star"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--operate_on takes a stack, not '%s'; firn_image_handler --o ALL.mrcs "
                         "gathers the images of a STAR file into one",
                         work->path);
    FIRN_TRY(firn_image_file_open(work->path, &work->layout, &work->file, err));
    int box = work->layout.nx;
    if (box != work->layout.ny || box > FIRN_LARGEST_BOX)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' holds images of %d x %d pixels, but particles are square and at "
                         "most %d wide",
                         work->path, box, work->layout.ny, FIRN_LARGEST_BOX);
    if (firn_file_is_same(work->path, settings->operate_out))
        return firn_fail(err, FIRN_BAD_INPUT, "--operate_out '%s' is the input; give another name",
                         work->path);
    FIRN_TRY(firn_finisher_start(&settings->finish, box, false, &work->finisher, err));
    FIRN_TRY(FIRN_ALLOCATE(work->image, (int64_t)box * box, err));
    firn_mrc_layout layout = {
        .nx = work->finisher.final_px,
        .ny = work->finisher.final_px,
        .pixel_angstrom = firn_finished_pixel(&settings->finish, box, work->layout.pixel_angstrom),
        .is_stack = true,
        .float16 = settings->float16};
    FIRN_TRY(firn_folder_prepare_for(settings->operate_out, err));
    return firn_mrc_writer_open(settings->operate_out, &layout, &work->writer, err);
}

static firn_status finish_images(operation *work, firn_error *err)
{
    size_t count = (size_t)work->layout.nx * (size_t)work->layout.ny;
    firn_progress progress;
    firn_progress_start(&progress, "Processing", work->layout.nz);
    for (int i = 0; i < work->layout.nz; i++) {
        FIRN_TRY(firn_pipeline_check_stop(err));
        FIRN_TRY(firn_image_file_read(work->file, i, 1, work->image, err));
        if (!firn_pixels_measure(work->image, NULL, count).finite)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "image %d of '%s' has values that are not finite or too large; "
                             "firn_image_handler --remove_nan replaces the former",
                             i + 1, work->path);
        firn_draw_key key = {.purpose = FIRN_DRAW_NOISE_FILL, .item = i};
        FIRN_TRY(firn_mrc_writer_append(
            work->writer, firn_finisher_apply(&work->finisher, work->image, key), 1, err));
        firn_progress_add(&progress, 1);
    }
    firn_progress_finish(&progress);
    firn_finisher_warn_of_flat(work->finisher.flat_count);
    return FIRN_OK;
}

firn_status firn_operate_on_stack(const firn_extract_settings *settings, firn_error *err)
{
    operation work = {.settings = settings};
    firn_status status = open_files(&work, err);
    if (status == FIRN_OK)
        status = finish_images(&work, err);
    if (status == FIRN_OK)
        status = firn_mrc_writer_commit(work.writer, err);
    else
        firn_mrc_writer_discard(work.writer);
    if (status == FIRN_OK)
        firn_log_line(" Wrote %d images to %s", work.layout.nz, settings->operate_out);
    firn_finisher_release(&work.finisher);
    firn_image_file_close(work.file);
    free(work.image);
    free(work.path);
    return status;
}
