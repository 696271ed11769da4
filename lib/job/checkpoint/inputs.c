#include "job/checkpoint/inputs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/offenders.h"
#include "base/text.h"
#include "io/stack.h"
#include "star/star.h"
#include "volume/map_file.h"

enum {
    SAMPLE_BYTES = 16384, /* part of the checkpoint's format */
    SAMPLES_OF_ALL_STACKS = 2048,
    LISTED_TILT_STACKS = 256,
    FEWEST_SAMPLES = 2, /* the header with the first image, and the last image */
};

static const firn_digest untaken = {.bytes = -1};

firn_status firn_input_files_add(firn_input_files *inputs, const char *path, int sample_count,
                                 firn_digest digest, firn_error *err)
{
    FIRN_TRY(FIRN_GROW(inputs->files, inputs->count, err));
    char *copy = NULL;
    FIRN_TRY(firn_format(&copy, err, "%s", path));
    inputs->files[inputs->count++] = (firn_input_file){copy, sample_count, digest};
    return FIRN_OK;
}

void firn_input_files_release(firn_input_files *inputs)
{
    for (int i = 0; i < inputs->count; i++)
        free(inputs->files[i].path);
    free(inputs->files);
    *inputs = (firn_input_files){0};
}

/* ---- Listing ---- */

/* Takes names such as 3@classes.mrcs, and NULL. */
static firn_status add_whole(const char *name, firn_input_files *inputs, firn_error *err)
{
    if (!name)
        return FIRN_OK;
    firn_image_name parts = firn_image_name_parse(name);
    char *path = NULL;
    FIRN_TRY(firn_format(&path, err, "%.*s", (int)parts.path_length, parts.path));
    bool repeats = inputs->count > 0 && strcmp(inputs->files[inputs->count - 1].path, path) == 0;
    firn_status status = repeats ? FIRN_OK : firn_input_files_add(inputs, path, 0, untaken, err);
    free(path);
    return status;
}

/* A STAR file, or NULL, and the files that it names under a label. */
static firn_status add_listed(const char *path, const char *label, firn_input_files *inputs,
                              firn_error *err)
{
    if (!path)
        return FIRN_OK;
    FIRN_TRY(add_whole(path, inputs, err));
    firn_star *star = NULL;
    FIRN_TRY(firn_star_read(path, &star, err));
    firn_status status = FIRN_OK;
    for (int t = 0; t < firn_star_block_count(star); t++) {
        firn_table *table = firn_star_block(star, t);
        int64_t count = firn_table_has(table, label) ? firn_table_row_count(table) : 0;
        for (int64_t row = 0; status == FIRN_OK && row < count; row++) {
            const char *name = NULL;
            status = firn_table_get_text(table, label, row, &name, err);
            if (status == FIRN_OK)
                status = add_whole(name, inputs, err);
        }
    }
    firn_star_free(star);
    return status;
}

static firn_status add_references(const char *path, firn_input_files *inputs, firn_error *err)
{
    bool is_list = path && (firn_ends_with(path, ".star") || firn_ends_with(path, ".star.gz"));
    return is_list ? add_listed(path, "rlnReferenceImage", inputs, err)
                   : add_whole(path, inputs, err);
}

static firn_status add_other_half(const char *path, firn_input_files *inputs, firn_error *err)
{
    char *twin = NULL;
    FIRN_TRY(firn_format(&twin, err, "%s", path));
    firn_status status = firn_name_other_half(twin) ? add_whole(twin, inputs, err) : FIRN_OK;
    free(twin);
    return status;
}

firn_status firn_input_files_add_stacks(const firn_particles *particles, firn_input_files *inputs,
                                        firn_error *err)
{
    firn_status status = FIRN_OK;
    /* Tilt stacks are a file a particle, and far too many to list. */
    int32_t stride = particles->tilts ? 1 + particles->stack_count / LISTED_TILT_STACKS : 1;
    for (int32_t s = 0; status == FIRN_OK && s < particles->stack_count; s += stride) {
        char *path = NULL;
        bool beside = false;
        int share = SAMPLES_OF_ALL_STACKS / particles->stack_count;
        if (firn_locate_file(particles->stack_names[s], particles->path, &path, &beside, err) ==
            FIRN_OK)
            status = firn_input_files_add(
                inputs, path, share > FEWEST_SAMPLES ? share : FEWEST_SAMPLES, untaken, err);
        free(path);
    }
    return status;
}

static firn_status add_reconstruct_stacks(const firn_particles *particles, firn_input_files *inputs,
                                          firn_error *err)
{
    firn_particles view = {0};
    firn_status status = firn_particles_view_reconstruct_images(particles, &view, err);
    if (status == FIRN_OK)
        status = firn_input_files_add_stacks(&view, inputs, err);
    firn_particles_release_view(&view);
    return status;
}

firn_status firn_input_files_list(const firn_settings *settings, const firn_particles *particles,
                                  const firn_bodies *bodies, const firn_input_files *first,
                                  firn_input_files *inputs, firn_error *err)
{
    for (int i = 0; first && i < first->count; i++)
        FIRN_TRY(firn_input_files_add(inputs, first->files[i].path, first->files[i].sample_count,
                                      first->files[i].digest, err));
    if (inputs->count > 0)
        return FIRN_OK;

    if (!settings->resumed)
        FIRN_TRY(add_whole(settings->checkpoint ? settings->continue_path : particles->path, inputs,
                           err));
    FIRN_TRY(add_whole(settings->optimisation_set_path, inputs, err));
    FIRN_TRY(add_whole(particles->options.tomograms_path, inputs, err));
    FIRN_TRY(add_references(settings->reference_path, inputs, err));
    if (settings->split_halves && settings->reference_path)
        FIRN_TRY(add_other_half(settings->reference_path, inputs, err));
    FIRN_TRY(add_whole(settings->bodies_path, inputs, err));
    for (int b = 0; bodies && b < bodies->count; b++)
        FIRN_TRY(add_whole(bodies->items[b].mask_path, inputs, err));
    FIRN_TRY(add_whole(settings->solvent_mask_path, inputs, err));
    FIRN_TRY(add_whole(settings->solvent_mask2_path, inputs, err));
    FIRN_TRY(add_whole(settings->lowpass_mask_path, inputs, err));
    FIRN_TRY(add_whole(settings->fourier_mask_path, inputs, err));
    FIRN_TRY(add_whole(settings->tau_path, inputs, err));
    FIRN_TRY(add_listed(settings->local_symmetry_path, "rlnMaskName", inputs, err));
    if (firn_symmetry_is_file(settings->symmetry))
        FIRN_TRY(add_whole(settings->symmetry, inputs, err));
    if (settings->auto_refine && particles->has_reconstruct_images)
        FIRN_TRY(add_reconstruct_stacks(particles, inputs, err));
    return firn_input_files_add_stacks(particles, inputs, err);
}

/* ---- Digests ---- */

static firn_status digest_samples(const firn_input_file *file, int64_t size, firn_digest *digest,
                                  firn_error *err)
{
    char sample[SAMPLE_BYTES];
    int64_t needed = (size + SAMPLE_BYTES - 1) / SAMPLE_BYTES, received = 0;
    int64_t count = needed < file->sample_count ? needed : file->sample_count;
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    *digest = (firn_digest){0};
    for (int64_t i = 0; descriptor >= 0 && received >= 0 && i < count; i++) {
        int64_t offset = i == 0 ? 0 : (size - SAMPLE_BYTES) * i / (count - 1);
        received = firn_read_patiently(descriptor, offset, sample, sizeof sample);
        if (received > 0)
            firn_digest_add(digest, sample, (size_t)received);
    }
    digest->bytes = size;
    firn_status status = FIRN_OK;
    if (descriptor < 0 || received < 0)
        status = firn_fail(err, FIRN_IO_ERROR, "cannot read '%s': %s", file->path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return status;
}

/* A pipe cannot be read again, so it has no digest either. */
static firn_status take_digest(const firn_input_file *file, firn_digest *digest, firn_error *err)
{
    struct stat info;
    *digest = untaken;
    if (stat(file->path, &info) != 0 || !S_ISREG(info.st_mode))
        return FIRN_OK;
    return file->sample_count > 0 ? digest_samples(file, info.st_size, digest, err)
                                  : firn_file_digest(file->path, digest, err);
}

firn_status firn_input_files_digest(firn_input_files *inputs, firn_error *err)
{
    for (int i = 0; i < inputs->count; i++)
        if (inputs->files[i].digest.bytes < 0)
            FIRN_TRY(take_digest(&inputs->files[i], &inputs->files[i].digest, err));
    return FIRN_OK;
}

firn_status firn_input_files_verify(const firn_input_files *inputs, bool only_stacks,
                                    firn_error *err)
{
    firn_offenders changed = {0};
    for (int i = 0; i < inputs->count; i++) {
        const firn_input_file *file = &inputs->files[i];
        firn_digest found = untaken;
        if (file->sample_count > 0 || !only_stacks)
            FIRN_TRY(take_digest(file, &found, err));
        if (found.bytes >= 0 &&
            (found.bytes != file->digest.bytes || found.checksum != file->digest.checksum))
            firn_offenders_add(&changed, "'%s'", file->path);
    }
    return firn_offenders_report(
        &changed, err,
        "these inputs have changed since the job read them. Start the job afresh, which keeps its "
        "earlier files; or add --allow_changed_inputs to go on from the checkpoint:");
}
