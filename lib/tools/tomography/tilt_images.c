#include "tools/tomography/tilt_images.h"

#include <omp.h>
#include <string.h>
#include <sys/stat.h>

#include "base/pipeline.h"
#include "io/host_memory.h"
#include "io/image_file.h"
#include "io/stack.h"
#include "tools/common/tasks.h"

typedef struct {
    char *path;
    firn_image_file *file;
    firn_mrc_layout layout;
    int section;
} frame_file;

static void close_frame(frame_file *own)
{
    firn_image_file_close(own->file);
    free(own->path);
}

/* Close *own after a failure too. */
static firn_status open_frame(const firn_tomograms *tomograms, const firn_tilt_series *series,
                              int frame, frame_file *own, firn_error *err)
{
    const char *text = series->stack_name ? series->stack_name : series->frames[frame].image_name;
    if (!text)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it has neither rlnMicrographName nor rlnTomoTiltSeriesName");
    firn_image_name name = firn_image_name_parse(text);
    char *plain = NULL;
    bool beside_set = false;
    FIRN_TRY(firn_format(&plain, err, "%.*s", (int)name.path_length, name.path));
    firn_status status = firn_locate_file(plain, tomograms->path, &own->path, &beside_set, err);
    free(plain);
    FIRN_TRY(status);
    FIRN_TRY(firn_image_file_open(own->path, &own->layout, &own->file, err));
    int held = own->layout.nz;
    if (series->stack_name ? held != series->frame_count
        : name.numbered    ? name.number < 1 || name.number > held
                           : held != 1)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' holds %d images, but should give %d", text,
                         held, series->stack_name ? series->frame_count : 1);
    own->section = series->stack_name ? frame : name.numbered ? (int)name.number - 1 : 0;
    return FIRN_OK;
}

static firn_status check_size(const frame_file *own, const int size_px[2], firn_error *err)
{
    if (own->layout.nx == size_px[0] && own->layout.ny == size_px[1])
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT, "'%s' has %d x %d pixels, but the first image %d x %d",
                     own->path, own->layout.nx, own->layout.ny, size_px[0], size_px[1]);
}

firn_status firn_tilt_images_inspect(const firn_tomograms *tomograms, int series, int size_px[2],
                                     firn_digest *digest, firn_error *err)
{
    const firn_tilt_series *its = &tomograms->series[series];
    for (int f = 0; f < (its->stack_name ? 1 : its->frame_count); f++) {
        frame_file own = {0};
        struct stat info;
        firn_status status = open_frame(tomograms, its, f, &own, err);
        if (f == 0) {
            size_px[0] = own.layout.nx;
            size_px[1] = own.layout.ny;
        }
        if (status == FIRN_OK)
            status = check_size(&own, size_px, err);
        if (status == FIRN_OK && digest && stat(own.path, &info) == 0) {
            const int64_t marks[4] = {info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec,
                                      own.section};
            firn_digest_add(digest, marks, sizeof marks);
        }
        close_frame(&own);
        FIRN_TRY_IN(status, err, "tilt series '%s'", its->name);
    }
    return FIRN_OK;
}

typedef struct {
    const firn_tomograms *tomograms;
    const firn_tilt_series *series;
    firn_tilt_images *images;
} reading;

static firn_status read_open_frame(const reading *job, const frame_file *own, int frame,
                                   firn_error *err)
{
    const int *size = job->images->size_px;
    size_t count = (size_t)size[0] * (size_t)size[1];
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(check_size(own, size, err));
    FIRN_TRY(firn_image_file_read(own->file, own->section, 1, job->images->frames[frame], err));
    size_t bad = firn_pixels_find_non_finite(job->images->frames[frame], count);
    if (bad < count)
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "image %d of '%s': pixel (%d, %d) is not finite; remove that frame from the series",
            own->section + 1, own->path, (int)(bad % (size_t)size[0]),
            (int)(bad / (size_t)size[0]));
    return FIRN_OK;
}

/* Reads a frame's own file, or all frames from the one stack. */
static firn_status read_file(void *context, int64_t index, int thread, firn_error *err)
{
    (void)thread;
    const reading *job = context;
    int first = (int)index, end = job->series->stack_name ? job->series->frame_count : first + 1;
    frame_file own = {0};
    firn_status status = FIRN_OK;
    for (int f = first; f < end && status == FIRN_OK; f++) {
        if (!job->images->frames[f])
            continue;
        if (own.file)
            own.section = f;
        else
            status = open_frame(job->tomograms, job->series, f, &own, err);
        if (status == FIRN_OK)
            status = read_open_frame(job, &own, f, err);
    }
    close_frame(&own);
    return status;
}

firn_status firn_tilt_images_read(const firn_tomograms *tomograms, int series, const int size_px[2],
                                  const bool *wanted, int sharers, firn_tilt_images *images,
                                  firn_error *err)
{
    reading job = {tomograms, &tomograms->series[series], images};
    int64_t pixels = (int64_t)size_px[0] * size_px[1], count = 0;
    for (int f = 0; f < job.series->frame_count; f++)
        count += wanted[f];
    FIRN_TRY(firn_host_memory_check("holding a tilt series on each rank of this host",
                                    (double)(sharers * count * pixels) * sizeof(float),
                                    "use fewer ranks with more threads", err));
    FIRN_TRY(firn_buffer_reserve(&images->pixels, count * pixels, sizeof(float), err));
    memcpy(images->size_px, size_px, sizeof images->size_px);
    for (int f = 0, held = 0; f < job.series->frame_count; f++)
        images->frames[f] = wanted[f] ? (float *)images->pixels.memory + held++ * pixels : NULL;
    FIRN_TRY_IN(firn_tasks_run(job.series->stack_name ? 1 : job.series->frame_count,
                               omp_get_max_threads(), read_file, &job, err),
                err, "tilt series '%s'", job.series->name);
    return FIRN_OK;
}

void firn_tilt_images_release(firn_tilt_images *images)
{
    firn_buffer_release(&images->pixels);
}
