/* Reading segments, and sorting them into filaments and half sets. */
#include "methods/helix/segments.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "base/alloc.h"
#include "base/offenders.h"
#include "base/random.h"
#include "base/sort.h"
#include "io/particles/copies.h"

static bool has_both(const firn_table *table, const char *label, const char *other)
{
    return firn_table_has(table, label) && firn_table_has(table, other);
}

static firn_status check_columns(const firn_table *table, const firn_helix_options *options,
                                 firn_error *err)
{
    static const char *const for_smoothing[] = {"rlnAngleTiltPrior", "rlnAnglePsiPrior",
                                                "rlnAnglePsiFlipRatio", "rlnHelicalTubeID",
                                                "rlnHelicalTrackLengthAngst"};
    if (!has_both(table, "rlnAngleTiltPrior", "rlnAnglePsiPrior") &&
        !has_both(table, "rlnAngleTilt", "rlnAnglePsi"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helix needs the columns rlnAngleTiltPrior and rlnAnglePsiPrior, or "
                         "rlnAngleTilt and rlnAnglePsi; extract the particles as helical segments");
    for (size_t i = 0; i < sizeof for_smoothing / sizeof *for_smoothing; i++)
        if (options->sigma_distance > 0 && !firn_table_has(table, for_smoothing[i]))
            return firn_fail(err, FIRN_BAD_INPUT, "--helical_sigma_distance %g needs the column %s",
                             options->sigma_distance, for_smoothing[i]);
    return FIRN_OK;
}

static firn_status check_values(const firn_particles *particles, firn_error *err)
{
    const int64_t *tube = firn_table_integers(particles->table, "rlnHelicalTubeID");
    const double *ratio = firn_table_reals(particles->table, "rlnAnglePsiFlipRatio");
    static const char *const used[] = {"rlnHelicalTubeID", "rlnAnglePsiFlipRatio",
                                       "rlnHelicalTrackLengthAngst", NULL};
    FIRN_TRY(firn_table_require_finite(particles->table, used, NULL, err));
    firn_offenders offenders = {0};
    for (int64_t id = 0; id < particles->count; id++) {
        if (tube && tube[id] < 1)
            firn_offenders_add(&offenders, "line %" PRId64 ": rlnHelicalTubeID is %" PRId64,
                               particles->line[id], tube[id]);
        if (ratio && (ratio[id] < 0 || ratio[id] > 1))
            firn_offenders_add(&offenders, "line %" PRId64 ": rlnAnglePsiFlipRatio is %g",
                               particles->line[id], ratio[id]);
    }
    return firn_offenders_report(&offenders, err,
                                 "tube ids start at 1, and flip ratios lie between 0 and 1");
}

static double entry(const double *column, int64_t id)
{
    return column ? column[id] : NAN;
}

firn_status firn_segments_read(const firn_particles *particles, const firn_helix_options *options,
                               firn_segment *segments, firn_error *err)
{
    const double *ratio = firn_table_reals(particles->table, "rlnAnglePsiFlipRatio");
    const double *track = firn_table_reals(particles->table, "rlnHelicalTrackLengthAngst");
    if (check_columns(particles->table, options, err) != FIRN_OK ||
        check_values(particles, err) != FIRN_OK) {
        firn_error_context(err, "'%s'", particles->path);
        return FIRN_BAD_INPUT;
    }
    for (int64_t id = 0; id < particles->count; id++)
        segments[id] = (firn_segment){.prior = {entry(particles->rot_prior_deg, id),
                                                entry(particles->tilt_prior_deg, id),
                                                entry(particles->psi_prior_deg, id)},
                                      .flip_ratio = entry(ratio, id),
                                      .track_angstrom = entry(track, id)};
    return FIRN_OK;
}

firn_status firn_segments_write(const firn_segment *segments, const firn_helix_options *options,
                                firn_table *table, firn_error *err)
{
    bool smoothed = options->sigma_distance > 0;
    int64_t count = firn_table_row_count(table);
    const struct {
        const char *label;
        size_t place;
        bool changes;
    } columns[] = {
        {"rlnAngleRotPrior", offsetof(firn_segment, prior.rot_deg), true},
        {"rlnAngleTiltPrior", offsetof(firn_segment, prior.tilt_deg), !options->keep_tilt_prior},
        {"rlnAnglePsiPrior", offsetof(firn_segment, prior.psi_deg), true},
        {"rlnAnglePsiFlipRatio", offsetof(firn_segment, flip_ratio), smoothed},
        {"rlnHelicalTrackLengthAngst", offsetof(firn_segment, track_angstrom), smoothed}};
    for (size_t c = 0; c < sizeof columns / sizeof *columns; c++) {
        double *values = NULL;
        for (int64_t id = 0; columns[c].changes && id < count; id++) {
            double value = 0;
            memcpy(&value, (const char *)&segments[id] + columns[c].place, sizeof value);
            if (isnan(value))
                continue;
            if (!values)
                FIRN_TRY(firn_table_edit_reals(table, columns[c].label, &values, err));
            values[id] = value;
        }
    }
    return FIRN_OK;
}

firn_euler firn_segment_first_angles(const firn_segment *segment, firn_euler given)
{
    firn_euler prior = segment->prior;
    if (isnan(prior.tilt_deg) || isnan(prior.psi_deg) || fabs(given.tilt_deg) >= 0.001)
        return given;
    return (firn_euler){given.rot_deg, prior.tilt_deg, prior.psi_deg};
}

/* ---- Filaments ---- */

/* A particle, or a filament, with what it is sorted by. */
typedef struct {
    int64_t major, minor, item;
} sort_entry;

static int compare_entries(const void *left, const void *right)
{
    const sort_entry *a = left, *b = right;
    if (a->major != b->major)
        return FIRN_ORDER(a->major, b->major);
    if (a->minor != b->minor)
        return FIRN_ORDER(a->minor, b->minor);
    return FIRN_ORDER(a->item, b->item);
}

static void group(const firn_particles *particles, sort_entry *entries, firn_filaments *filaments)
{
    const char *const *names = firn_table_texts(particles->table, "rlnMicrographName");
    const int64_t *tube = firn_table_integers(particles->table, "rlnHelicalTubeID");
    /* The particles of a micrograph are consecutive. */
    for (int64_t id = 0, micrograph = 0; id < particles->count; id++) {
        micrograph += names && id > 0 && strcmp(names[id], names[id - 1]) != 0;
        entries[id] = (sort_entry){micrograph, tube ? tube[id] : 0, id};
    }
    qsort(entries, (size_t)particles->count, sizeof *entries, compare_entries);
    for (int64_t i = 0; i < particles->count; i++) {
        if (i == 0 || entries[i].major != entries[i - 1].major ||
            entries[i].minor != entries[i - 1].minor)
            filaments->starts[filaments->count++] = i;
        filaments->members[i] = entries[i].item;
    }
    filaments->starts[filaments->count] = particles->count;
}

firn_status firn_filaments_create(const firn_particles *particles, firn_filaments **out,
                                  firn_error *err)
{
    firn_filaments *filaments = NULL;
    sort_entry *entries = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(filaments, 1, err));
    if (FIRN_ALLOCATE(filaments->starts, particles->count + 1, err) != FIRN_OK ||
        FIRN_ALLOCATE(filaments->members, particles->count, err) != FIRN_OK ||
        FIRN_ALLOCATE(entries, particles->count, err) != FIRN_OK) {
        firn_filaments_free(filaments);
        return FIRN_NO_MEMORY;
    }
    group(particles, entries, filaments);
    free(entries);
    *out = filaments;
    return FIRN_OK;
}

void firn_filaments_free(firn_filaments *filaments)
{
    if (filaments) {
        free(filaments->starts);
        free(filaments->members);
    }
    free(filaments);
}

/* ---- Half sets ---- */

/* Lists the trees in a random order, with their sizes as the minor key, and counts them. */
static int64_t shuffle_trees(const firn_filaments *filaments, const firn_particles *particles,
                             uint32_t seed, int64_t *parent, sort_entry *trees)
{
    int64_t count = 0;
    for (int64_t id = 0; id < particles->count; id++)
        parent[id] = particles->first_copy[id];
    for (int64_t f = 0; f < filaments->count; f++)
        for (int64_t i = filaments->starts[f] + 1; i < filaments->starts[f + 1]; i++)
            firn_forest_join(parent, filaments->members[i - 1], filaments->members[i]);
    for (int64_t id = 0; id < particles->count; id++)
        trees[firn_forest_root(parent, id)].minor++;
    for (int64_t id = 0; id < particles->count; id++) {
        firn_draw_key key = {seed, FIRN_DRAW_HALF_SET, 0, id};
        if (parent[id] == id)
            trees[count++] = (sort_entry){firn_random_bits(key, 0).v[0], trees[id].minor, id};
    }
    qsort(trees, (size_t)count, sizeof *trees, compare_entries);
    return count;
}

static firn_status split(const firn_filaments *filaments, uint32_t seed, firn_particles *particles,
                         int64_t *parent, sort_entry *trees, firn_error *err)
{
    int64_t count = shuffle_trees(filaments, particles, seed, parent, trees), sizes[2] = {0, 0};
    if (count < 2)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s': half sets are made of whole filaments, and rlnMicrographName and "
                         "rlnHelicalTubeID show only one; number the filaments, or give the halves "
                         "as rlnRandomSubset, with --keep_halves",
                         particles->path);
    for (int64_t t = 0; t < count; t++) {
        int half = sizes[0] < sizes[1] ? 0 : 1;
        sizes[half] += trees[t].minor;
        particles->half[trees[t].item] = half + 1;
    }
    for (int64_t id = 0; id < particles->count; id++)
        particles->half[id] = particles->half[firn_forest_root(parent, id)];
    return FIRN_OK;
}

firn_status firn_filaments_split_halves(const firn_filaments *filaments, uint32_t seed,
                                        firn_particles *particles, firn_error *err)
{
    for (int64_t id = 0; id < particles->count; id++)
        if (particles->half[id] != 0)
            return FIRN_OK;
    int64_t *parent = NULL;
    sort_entry *trees = NULL;
    firn_status status = FIRN_ALLOCATE(parent, particles->count, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(trees, particles->count, err);
    if (status == FIRN_OK)
        status = split(filaments, seed, particles, parent, trees, err);
    free(parent);
    free(trees);
    return status;
}

int64_t firn_filaments_in_both_halves(const firn_filaments *filaments, const int32_t *half)
{
    int64_t count = 0;
    for (int64_t f = 0; f < filaments->count; f++) {
        bool divided = false;
        for (int64_t i = filaments->starts[f] + 1; i < filaments->starts[f + 1]; i++)
            divided |= half[filaments->members[i]] != half[filaments->members[i - 1]];
        count += divided;
    }
    return count;
}
