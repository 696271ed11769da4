/* The file of trajectories: a block for each particle, with a row for each frame. */
#include <inttypes.h>
#include <string.h>

#include "base/offenders.h"
#include "io/tomography/columns.h"
#include "io/tomography/placements.h"
#include "star/star.h"

static const firn_number_column columns[3] = {
    {"rlnOriginXAngst", -1e6, 1e6, NAN},
    {"rlnOriginYAngst", -1e6, 1e6, NAN},
    {"rlnOriginZAngst", -1e6, 1e6, NAN},
};

typedef struct {
    const char *name;
    const firn_table *table;
} block;

typedef struct {
    block *blocks; /* sorted by name, unless by_place */
    int count;
    bool by_place;
} listing;

static int compare_blocks(const void *left, const void *right)
{
    return strcmp(((const block *)left)->name, ((const block *)right)->name);
}

static firn_status list_blocks(const firn_star *star, listing *list, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(list->blocks, firn_star_block_count(star), err));
    for (int b = 0; b < firn_star_block_count(star); b++) {
        const firn_table *table = firn_star_block(star, b);
        if (!firn_table_has(table, "rlnParticleNumber"))
            list->blocks[list->count++] = (block){firn_table_name(table), table};
    }
    list->by_place = list->count > 0 && strcmp(list->blocks[0].name, "0") == 0;
    if (!list->by_place)
        qsort(list->blocks, (size_t)list->count, sizeof *list->blocks, compare_blocks);
    return FIRN_OK;
}

static const firn_table *find_block(const listing *list, const char *name, int64_t row)
{
    if (list->by_place)
        return row < list->count ? list->blocks[row].table : NULL;
    const block *found = bsearch(&(block){.name = name}, list->blocks, (size_t)list->count,
                                 sizeof *list->blocks, compare_blocks);
    return found ? found->table : NULL;
}

static firn_status read_motion(const firn_table *table, firn_pool *pool, firn_vector **motion,
                               firn_error *err)
{
    FIRN_TRY(firn_number_columns_check(table, columns, 3, err));
    FIRN_TRY(FIRN_TAKE(pool, *motion, firn_table_row_count(table), err));
    for (int64_t f = 0; f < firn_table_row_count(table); f++) {
        double m[3];
        firn_number_columns_read(table, columns, 3, f, m);
        (*motion)[f] = (firn_vector){m[0], m[1], m[2]};
    }
    return FIRN_OK;
}

static firn_status match(const listing *list, const firn_table *table,
                         const firn_tomograms *tomograms, const firn_placement *placements,
                         firn_pool *pool, firn_vector **motions, firn_error *err)
{
    const char *const *names = firn_table_texts(table, "rlnTomoParticleName");
    firn_offenders offenders = {0};
    if (list->by_place && motions && list->count != firn_table_row_count(table))
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "its %d trajectories have no names, so they cannot be matched with %" PRId64
            " particles; give the particles that they were made for",
            list->count, firn_table_row_count(table));
    for (int64_t row = 0; row < firn_table_row_count(table); row++) {
        const firn_tilt_series *series = &tomograms->series[placements[row].series];
        const firn_table *own = find_block(list, names[row], row);
        if (!own)
            firn_offenders_add(&offenders, "particle '%s' has no trajectory", names[row]);
        else if (firn_table_row_count(own) != series->frame_count)
            firn_offenders_add(
                &offenders, "particle '%s' has %" PRId64 " rows, but '%s' has %d frames",
                names[row], firn_table_row_count(own), series->name, series->frame_count);
        else if (motions)
            FIRN_TRY(read_motion(own, pool, &motions[row], err));
    }
    return firn_offenders_report(&offenders, err,
                                 "the trajectories do not match the particles; give those that "
                                 "were made for them, or none");
}

firn_status firn_trajectories_read(const char *path, const firn_table *table,
                                   const firn_tomograms *tomograms,
                                   const firn_placement *placements, firn_pool *pool,
                                   firn_vector **motions, firn_error *err)
{
    firn_star *star = NULL;
    listing list = {0};
    FIRN_TRY(firn_star_read(path, &star, err));
    firn_status status = list_blocks(star, &list, err);
    if (status == FIRN_OK)
        status = match(&list, table, tomograms, placements, pool, motions, err);
    if (status != FIRN_OK)
        firn_error_context(err, "'%s'", path);
    free(list.blocks);
    firn_star_free(star);
    return status;
}
