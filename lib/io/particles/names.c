/* What the names in a particle table imply: the order of rows, stacks and scale groups. */
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/offenders.h"
#include "base/sort.h"
#include "io/mrc_header.h"
#include "io/particles/key_set.h"
#include "io/particles/steps.h"

static int compare_keys(const void *left, const void *right, void *set)
{
    return strcmp(firn_key_set_text(set, *(const int32_t *)left),
                  firn_key_set_text(set, *(const int32_t *)right));
}

/* A counting sort, so that only the distinct names are compared. */
static firn_status sort_rows(firn_table *table, const char *const *micrographs, firn_key_set *names,
                             firn_pool *pool, firn_error *err)
{
    int64_t count = firn_table_row_count(table), *rows = NULL, *next = NULL;
    int32_t *name_of_row = NULL, *sorted = NULL;
    FIRN_TRY(FIRN_TAKE(pool, name_of_row, count, err));
    for (int64_t row = 0; row < count; row++)
        FIRN_TRY(firn_key_set_add(names, micrographs[row], strlen(micrographs[row]),
                                  &name_of_row[row], err));
    FIRN_TRY(FIRN_TAKE(pool, rows, count, err));
    FIRN_TRY(FIRN_TAKE(pool, sorted, names->count, err));
    FIRN_TRY(FIRN_TAKE(pool, next, names->count, err));
    for (int32_t n = 0; n < names->count; n++)
        sorted[n] = n;
    qsort_r(sorted, (size_t)names->count, sizeof *sorted, compare_keys, names);
    for (int64_t row = 0; row < count; row++)
        next[name_of_row[row]]++;
    for (int64_t n = 0, start = 0; n < names->count; n++) {
        int64_t size = next[sorted[n]];
        next[sorted[n]] = start;
        start += size;
    }
    for (int64_t row = 0; row < count; row++)
        rows[next[name_of_row[row]]++] = row;
    return firn_table_select_rows(table, rows, count, err);
}

firn_status firn_particles_sort(firn_table *table, firn_error *err)
{
    const char *const *micrographs = firn_table_texts(table, "rlnMicrographName");
    firn_key_set names = {0};
    firn_pool pool = {0};
    firn_status status = micrographs ? sort_rows(table, micrographs, &names, &pool, err) : FIRN_OK;
    firn_key_set_free(&names);
    firn_pool_release(&pool);
    return status;
}

static firn_status read_image_names(firn_particles *particles, const char *label,
                                    firn_key_set *stacks, firn_error *err)
{
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, particles->stack, particles->count, err));
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, particles->image_index, particles->count, err));
    const char *const *texts = firn_table_texts(particles->table, label);
    firn_offenders offenders = {0};
    for (int64_t id = 0; id < particles->count; id++) {
        firn_image_name name = firn_image_name_parse(texts[id]);
        int64_t number = name.numbered ? name.number : 1;
        bool negative = texts[id][0] == '-' && firn_image_name_parse(texts[id] + 1).numbered;
        if (number < 1 || number > INT32_MAX || negative || name.path_length == 0) {
            firn_offenders_add(&offenders, "line %" PRId64 ": '%s'", particles->line[id],
                               texts[id]);
            continue;
        }
        particles->image_index[id] = (int32_t)(number - 1);
        FIRN_TRY(firn_key_set_add(stacks, name.path, name.path_length, &particles->stack[id], err));
    }
    FIRN_TRY(firn_offenders_report(&offenders, err,
                                   "%s must be an image's number, counted from 1, and "
                                   "its stack, as in 000001@stack.mrcs",
                                   label));
    particles->stack_count = stacks->count;
    return firn_key_set_export(stacks, &particles->row_arrays, &particles->stack_names, err);
}

static int compare_places(const void *left, const void *right, void *context)
{
    const firn_particles *particles = context;
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    if (particles->stack[a] != particles->stack[b])
        return FIRN_ORDER(particles->stack[a], particles->stack[b]);
    if (particles->image_index[a] != particles->image_index[b])
        return FIRN_ORDER(particles->image_index[a], particles->image_index[b]);
    return FIRN_ORDER(a, b);
}

static firn_status order_by_file(firn_particles *particles, firn_error *err)
{
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, particles->file_order, particles->count, err));
    int64_t *order = particles->file_order;
    bool ordered = true;
    for (int64_t id = 0; id < particles->count; id++) {
        order[id] = id;
        if (id > 0 && ordered)
            ordered = compare_places(&order[id - 1], &order[id], particles) < 0;
    }
    if (!ordered)
        qsort_r(order, (size_t)particles->count, sizeof *order, compare_places, particles);
    return FIRN_OK;
}

/* In file order the copies of an image follow their original. */
static void find_originals(firn_particles *particles)
{
    for (int64_t i = 0, original = 0; i < particles->count; i++) {
        int64_t id = particles->file_order[i];
        if (i == 0 || particles->stack[id] != particles->stack[original] ||
            particles->image_index[id] != particles->image_index[original])
            original = id;
        particles->original[id] = original;
    }
}

static firn_status read_images(firn_particles *particles, const char *label, firn_error *err)
{
    firn_key_set stacks = {0};
    firn_status status = read_image_names(particles, label, &stacks, err);
    firn_key_set_free(&stacks);
    FIRN_TRY(status);
    FIRN_TRY(order_by_file(particles, err));
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, particles->original, particles->count, err));
    find_originals(particles);
    return FIRN_OK;
}

const char *firn_name_without_job(const char *name)
{
    for (const char *job = strstr(name, "job"); job; job = strstr(job + 1, "job")) {
        const char *number = job + strlen("job");
        size_t digits = strspn(number, "0123456789");
        if ((job == name || job[-1] == '/') && digits >= 3 && number[digits] == '/')
            return number + digits + 1;
    }
    return name;
}

static firn_status find_scale_groups(firn_particles *particles, firn_key_set *groups,
                                     firn_error *err)
{
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, particles->scale_group, particles->count, err));
    const char *const *given = firn_table_texts(particles->table, "rlnGroupName");
    const char *const *micrographs = firn_table_texts(particles->table, "rlnMicrographName");
    if (!given && particles->tilts)
        given = firn_table_texts(particles->table, "rlnTomoName");
    for (int64_t id = 0; id < particles->count; id++) {
        const char *name = given         ? given[id]
                           : micrographs ? firn_name_without_job(micrographs[id])
                                         : "group";
        FIRN_TRY(firn_key_set_add(groups, name, strlen(name), &particles->scale_group[id], err));
    }
    particles->scale_group_count = groups->count;
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, particles->scale_group_sizes, groups->count, err));
    for (int64_t id = 0; id < particles->count; id++)
        particles->scale_group_sizes[particles->scale_group[id]]++;
    return firn_key_set_export(groups, &particles->row_arrays, &particles->scale_group_names, err);
}

firn_status firn_particles_read_names(firn_particles *particles, firn_error *err)
{
    FIRN_TRY(read_images(particles, "rlnImageName", err));
    firn_key_set groups = {0};
    firn_status status = find_scale_groups(particles, &groups, err);
    firn_key_set_free(&groups);
    return status;
}

firn_status firn_particles_view_reconstruct_images(const firn_particles *particles,
                                                   firn_particles *view, firn_error *err)
{
    *view = *particles;
    view->row_arrays = (firn_pool){0};
    firn_status status = read_images(view, "rlnReconstructImageName", err);
    if (status != FIRN_OK)
        firn_error_context(err, "'%s'", particles->path);
    return status;
}

void firn_particles_release_view(firn_particles *view)
{
    firn_pool_release(&view->row_arrays);
    *view = (firn_particles){0};
}
