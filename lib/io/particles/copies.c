/* Rows that show one particle share their noise. In both half sets they would correlate at every
 * resolution. */
#include "io/particles/copies.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "io/particles/key_set.h"
#include "io/particles/steps.h"
#include "io/stack.h"

typedef struct {
    firn_key_set names;  /* of stacks, as they are spelled; the particles' own come first */
    firn_key_set files;  /* what those names stand for */
    firn_key_set images; /* a file's number and a place in it */
    firn_pool pool;
    int32_t *file_of_name;
    int32_t (*sources)[2]; /* each row's original image: a name and a place, or -1 */
    int64_t *first_row;    /* of each image */
    int64_t *parent;
} identities;

/* A name without a number may be a placeholder. */
static firn_status read_sources(const firn_particles *particles, identities *known, firn_error *err)
{
    const char *const *texts = firn_table_texts(particles->table, "rlnImageOriginalName");
    if (!texts)
        return FIRN_OK;
    FIRN_TRY(FIRN_TAKE(&known->pool, known->sources, particles->count, err));
    for (int64_t id = 0; id < particles->count; id++) {
        firn_image_name name = firn_image_name_parse(texts[id]);
        bool valid = name.numbered && name.number >= 1 && name.number <= INT32_MAX;
        known->sources[id][1] = valid ? (int32_t)(name.number - 1) : -1;
        if (valid)
            FIRN_TRY(firn_key_set_add(&known->names, name.path, name.path_length,
                                      &known->sources[id][0], err));
    }
    return FIRN_OK;
}

/* The device and inode, which see through links. They stay 0 for a file that is gone. */
static void identify_file(const char *name, const char *star_path, uint64_t identity[2])
{
    struct stat found;
    firn_error ignored;
    char *path = NULL;
    bool beside_star = false;
    if (stat(name, &found) == 0 ||
        (firn_locate_file(name, star_path, &path, &beside_star, &ignored) == FIRN_OK &&
         stat(path, &found) == 0)) {
        identity[0] = found.st_dev;
        identity[1] = found.st_ino;
    }
    free(path);
}

static firn_status number_files(const char *star_path, identities *known, firn_error *err)
{
    int32_t count = known->names.count;
    uint64_t(*found)[2] = NULL;
    FIRN_TRY(FIRN_TAKE(&known->pool, known->file_of_name, count, err));
    FIRN_TRY(FIRN_TAKE(&known->pool, found, count, err));
#pragma omp parallel for schedule(dynamic, 16) if (count > 64)
    for (int32_t n = 0; n < count; n++)
        identify_file(firn_key_set_text(&known->names, n), star_path, found[n]);
    for (int32_t n = 0; n < count; n++) {
        const char *name = firn_key_set_text(&known->names, n);
        name += strncmp(name, "./", 2) == 0 ? 2 : 0;
        bool exists = found[n][1] != 0;
        FIRN_TRY(firn_key_set_add(&known->files, exists ? (const void *)found[n] : name,
                                  exists ? sizeof found[n] : strlen(name), &known->file_of_name[n],
                                  err));
    }
    return FIRN_OK;
}

static firn_status meet_image(identities *known, int64_t id, int32_t name, int32_t place,
                              firn_error *err)
{
    const int32_t key[2] = {known->file_of_name[name], place};
    int32_t number = 0, count = known->images.count;
    FIRN_TRY(firn_key_set_add(&known->images, key, sizeof key, &number, err));
    if (number == count)
        known->first_row[number] = id;
    firn_forest_join(known->parent, id, known->first_row[number]);
    return FIRN_OK;
}

static firn_status join_images(const firn_particles *particles, identities *known, firn_error *err)
{
    for (int32_t s = 0, number = 0; s < particles->stack_count; s++)
        FIRN_TRY(firn_key_set_add(&known->names, particles->stack_names[s],
                                  strlen(particles->stack_names[s]), &number, err));
    FIRN_TRY(read_sources(particles, known, err));
    FIRN_TRY(number_files(particles->path, known, err));
    if (!known->sources && known->files.count == known->names.count)
        return FIRN_OK;
    FIRN_TRY(FIRN_TAKE(&known->pool, known->first_row, 2 * particles->count, err));
    for (int64_t id = 0; id < particles->count; id++) {
        FIRN_TRY(meet_image(known, id, particles->stack[id], particles->image_index[id], err));
        if (known->sources && known->sources[id][1] >= 0)
            FIRN_TRY(meet_image(known, id, known->sources[id][0], known->sources[id][1], err));
    }
    return FIRN_OK;
}

/* Makes every parent a root, and counts the rows that are not roots. */
static int64_t flatten(int64_t *parent, int64_t count)
{
    int64_t copy_count = 0;
    for (int64_t id = 0; id < count; id++) {
        parent[id] = parent[parent[id]];
        copy_count += parent[id] != id;
    }
    return copy_count;
}

firn_status firn_particles_find_copies(firn_particles *particles, firn_error *err)
{
    int64_t count = particles->count;
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, particles->first_copy, count, err));
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, particles->first_fixed_copy, count, err));
    int64_t *parent = particles->first_copy;
    memcpy(parent, particles->original, (size_t)count * sizeof *parent);

    identities known = {.parent = parent};
    firn_status status = join_images(particles, &known, err);
    firn_key_set_free(&known.names);
    firn_key_set_free(&known.files);
    firn_key_set_free(&known.images);
    firn_pool_release(&known.pool);
    FIRN_TRY(status);
    int64_t by_image = flatten(parent, count);

    FIRN_TRY(firn_particles_join_picks(particles, false, parent, err));
    flatten(parent, count);
    memcpy(particles->first_fixed_copy, parent, (size_t)count * sizeof *parent);
    FIRN_TRY(firn_particles_join_picks(particles, true, parent, err));
    particles->copy_count = flatten(parent, count);
    if (particles->copy_count > 0)
        firn_log_note("%" PRId64 " of %" PRId64 " rows repeat the particle of another row: %" PRId64
                      " by their image, and %" PRId64 " by their place in a %s; half sets "
                      "keep all copies of a particle together",
                      particles->copy_count, count, by_image, particles->copy_count - by_image,
                      particles->origin_z_angstrom ? "tomogram" : "micrograph");
    return FIRN_OK;
}
