#include "methods/variability/aligned.h"

#include <assert.h>
#include <inttypes.h>
#include <omp.h>
#include <string.h>

#include "base/pipeline.h"
#include "engine/particle.h"
#include "io/host_memory.h"
#include "io/particles/tilt_stacks.h"
#include "methods/variability/observations.h"
#include "volume/reconstruction/sums.h"

/* Runs of so many ids go to one worker, so that it reads neighbours in the stacks. */
enum { RUN_OF_IDS = 16 };

enum { PIECE_VOXELS = 1 << 16 };

/* An optics group's noise is drawn towards that of all, as if by so many particles. */
#define POOLED_PARTICLES 20.0

/* ---- Opening ---- */

/* The next even length whose transforms are fast. */
static int convenient_box(int least)
{
    for (int box = least + least % 2;; box += 2) {
        int rest = box;
        for (int factor = 2; factor <= 7; factor++)
            while (rest % factor == 0)
                rest /= factor;
        if (rest == 1)
            return box;
    }
}

static firn_status list_pixels(firn_aligned *set, int group, firn_posed_pixels *pixels,
                               firn_error *err)
{
    const firn_dataset *data = set->input.data;
    const firn_optics_group *optics = &data->particles->optics[group];
    int size = 2 * set->input.last_shell;
    firn_plane_sizes sizes = {data->box_px, data->pixel_angstrom, 1, size, size, size, false};
    firn_group_optics tables = {NULL, data->optics_tables[group].even_aberration_rad,
                                data->optics_tables[group].correction, optics->premultiplied};
    firn_plane *plane = NULL;
    FIRN_TRY(firn_plane_create(&optics->geometry, &sizes, &plane, err));
    firn_status status =
        firn_posed_pixels_list(plane, &tables, set->shell_count, &set->pool, pixels, err);
    firn_plane_free(plane);
    return status;
}

static void count_done(void *set, int count)
{
    firn_progress_add(&((firn_aligned *)set)->progress, count);
}

static firn_status open_here(firn_aligned *set, firn_error *err)
{
    const firn_team *team = set->input.team;
    int group_count = set->input.data->particles->optics_count, on_host = 0;
    int64_t bins = (int64_t)group_count * set->shell_count;
    firn_posed_pixels *groups = NULL;
    FIRN_TRY(FIRN_TAKE(&set->pool, set->transforms, 2 * (int64_t)set->thread_count, err));
    FIRN_TRY(FIRN_TAKE(&set->pool, set->noise_weight, bins, err));
    FIRN_TRY(FIRN_TAKE(&set->pool, set->piece, team->size > 1 ? PIECE_VOXELS : 0, err));
    FIRN_TRY(FIRN_TAKE(&set->pool, groups, group_count, err));
    for (int64_t i = 0; i < bins; i++)
        set->noise_weight[i] = 1;
    for (int g = 0; g < group_count; g++)
        FIRN_TRY(list_pixels(set, g, &groups[g], err));
    for (int rank = set->leader_works ? FIRN_LEADER : 1; rank < team->size; rank++)
        on_host += team->host[rank] == team->host[team->rank];
    int64_t most = set->input.host_bytes > 0 ? set->input.host_bytes
                                             : firn_host_memory_bytes() / 4 / firn_most(on_host, 1);
    set->setup = (firn_posed_setup){
        set->shell_count,         group_count, groups, set->input.data->ctf_mode, most,
        firn_pipeline_check_stop, count_done,  set};
    firn_device *device = set->input.device;
    return device ? device->backend->open_posed(device, &set->setup, &set->images, err) : FIRN_OK;
}

firn_status firn_aligned_open(const firn_aligned_input *input, firn_aligned *set, firn_error *err)
{
    const firn_dataset *data = input->data;
    firn_team *team = input->team;
    assert(input->last_shell >= 1 && 2 * input->last_shell <= data->box_px);
    int box = convenient_box(2 * (input->last_shell + 1));
    *set = (firn_aligned){.input = *input,
                          .box_px = box,
                          .pixel_angstrom = data->pixel_angstrom * data->box_px / box,
                          .voxel_count = (int64_t)box * box * box,
                          .shell_count = box / 2 + 1,
                          .worker = -1,
                          .thread_count = omp_get_max_threads()};
    double works[team->size];
    for (int rank = 0; rank < team->size; rank++)
        works[rank] = rank == team->rank && input->device;
    team->sum(team, works, (size_t)team->size);
    for (int rank = 0; rank < team->size; rank++) {
        if (rank == team->rank && input->device)
            set->worker = set->worker_count;
        set->worker_count += works[rank] > 0;
    }
    set->leader_works = works[FIRN_LEADER] > 0;
    assert(set->worker_count > 0);
    return firn_aligned_agree(set, open_here(set, err), err);
}

void firn_aligned_close(firn_aligned *set)
{
    if (set->images)
        set->images->operations->close(set->images);
    for (int i = 0; set->transforms && i < 2 * set->thread_count; i++)
        firn_padded_free(set->transforms[i]);
    firn_buffer_release(&set->particles);
    firn_buffer_release(&set->rows);
    firn_buffer_release(&set->own_products);
    firn_pool_release(&set->pool);
    *set = (firn_aligned){0};
}

firn_posed_terms firn_aligned_terms(const firn_aligned *set, int last_shell,
                                    const firn_volumes *mean, const firn_volumes *maps, int first,
                                    int count)
{
    assert(last_shell <= set->input.last_shell && count <= FIRN_MOST_POSED_MAPS);
    firn_posed_terms terms = {.last_shell = last_shell, .noise_weight = set->noise_weight};
    if (mean) {
        terms.mean = firn_spectrum_in(mean, 0);
        terms.mean_grid = mean->grid;
    }
    if (maps)
        terms.map_grid = maps->grid;
    for (; maps && terms.map_count < count; terms.map_count++)
        terms.maps[terms.map_count] = firn_spectrum_in(maps, first + terms.map_count);
    return terms;
}

/* ---- This rank's particles ---- */

static int worker_of(const firn_aligned *set, int64_t id)
{
    return (int)(id / RUN_OF_IDS % set->worker_count);
}

static double mean_norm(const firn_aligned *set)
{
    double sum = 0;
    int64_t count = set->input.data->particles->count;
    for (int64_t id = 0; id < count; id++)
        sum += set->input.poses[id].norm_correction;
    return sum / (double)count;
}

static firn_posed_particle describe(const firn_aligned *set, int64_t id, double norm)
{
    const firn_particles *particles = set->input.data->particles;
    const firn_assignment *pose = &set->input.poses[id];
    const firn_geometry *geometry = firn_particle_geometry(particles, id);
    firn_matrix orientation = firn_euler_to_matrix(firn_assignment_angles(pose));
    int centre = geometry->box_px / 2;
    return (firn_posed_particle){
        .id = id,
        .group = particles->optics_group[id],
        .intensity = pose->norm_correction > 0 ? (float)(norm / pose->norm_correction) : 1,
        .axes = firn_slice_axes_of(&orientation),
        .centre = {(float)(centre - pose->origin_x_angstrom / geometry->pixel_angstrom),
                   (float)(centre - pose->origin_y_angstrom / geometry->pixel_angstrom)},
        .ctf = particles->ctf[id]};
}

/* Leaves the particles in set->particles, and starts the progress of a call. */
static firn_status describe_own(firn_aligned *set, firn_subset subset, int *count, firn_error *err)
{
    FIRN_TRY(firn_buffer_reserve(&set->particles, subset.count, sizeof(firn_posed_particle), err));
    firn_posed_particle *own = set->particles.memory;
    double norm = mean_norm(set);
    *count = 0;
    for (int64_t i = 0; i < subset.count; i++)
        if (worker_of(set, subset.ids[i]) == set->worker)
            own[(*count)++].id = subset.ids[i];
    int64_t image_count = 0;
#pragma omp parallel for reduction(+ : image_count) if (*count > 1000)
    for (int i = 0; i < *count; i++) {
        own[i] = describe(set, own[i].id, norm);
        image_count += firn_observation_count(set->input.data->particles, own[i].id);
    }
    firn_progress_start(&set->progress, set->has_read ? "Comparing images" : "Reading images",
                        (set->has_read ? 1 : 2) * image_count);
    set->has_read = true;
    return FIRN_OK;
}

/* Copies a worker's rows out of those of the whole subset, or back. */
static void move_rows(const firn_aligned *set, firn_subset subset, int worker, size_t row_bytes,
                      const void *from, void *to, bool back)
{
    for (size_t i = 0, own = 0; i < (size_t)subset.count; i++) {
        if (worker_of(set, subset.ids[i]) != worker)
            continue;
        memcpy((char *)to + (back ? i : own) * row_bytes,
               (const char *)from + (back ? own : i) * row_bytes, row_bytes);
        own++;
    }
}

/* ---- Products ---- */

static firn_status check_products(const firn_aligned *set, const float *products, int count,
                                  int64_t length, firn_error *err)
{
    const firn_particles *particles = set->input.data->particles;
    for (int i = 0; i < count; i++) {
        if (isfinite(products[i * length] + products[(i + 1) * length - 1]))
            continue;
        int64_t id = ((const firn_posed_particle *)set->particles.memory)[i].id;
        return firn_fail(err, FIRN_NUMERIC_ERROR,
                         "'%s' line %" PRId64 ": image %" PRId32 "@%s gives values that are not "
                         "finite; check that image and its row",
                         particles->path, particles->line[id], particles->image_index[id] + 1,
                         particles->stack_names[particles->stack[id]]);
    }
    return FIRN_OK;
}

static firn_status multiply_own(firn_aligned *set, firn_subset subset,
                                const firn_posed_terms *terms, float *products, firn_error *err)
{
    int count = 0;
    FIRN_TRY(describe_own(set, subset, &count, err));
    FIRN_TRY(set->input.data->particles->tilts
                 ? firn_observations_multiply(set->images, set->input.data, set->input.poses, terms,
                                              set->particles.memory, count, products, err)
                 : set->images->operations->multiply(set->images, terms, set->particles.memory,
                                                     count, products, err));
    return check_products(set, products, count, firn_product_count(terms), err);
}

firn_status firn_aligned_multiply(firn_aligned *set, firn_subset subset,
                                  const firn_posed_terms *terms, float *products, firn_error *err)
{
    firn_team *team = set->input.team;
    if (team->size == 1)
        return multiply_own(set, subset, terms, products, err);
    size_t row_bytes = firn_product_count(terms) * sizeof *products;
    firn_status status = firn_buffer_reserve(&set->own_products, subset.count, row_bytes, err);
    if (status == FIRN_OK)
        status = firn_buffer_reserve(&set->rows, subset.count, row_bytes, err);
    if (status == FIRN_OK && set->images)
        status = multiply_own(set, subset, terms, set->own_products.memory, err);
    FIRN_TRY(firn_aligned_agree(set, status, err));
    for (int rank = 0; rank < team->size; rank++) {
        int worker = set->worker;
        size_t count = 0;
        team->broadcast(team, rank, &worker, sizeof worker);
        for (int64_t i = 0; i < subset.count; i++)
            count += worker_of(set, subset.ids[i]) == worker;
        if (count == 0)
            continue;
        void *rows = rank == team->rank ? set->own_products.memory : set->rows.memory;
        team->broadcast(team, rank, rows, count * row_bytes);
        move_rows(set, subset, worker, row_bytes, rows, products, true);
    }
    return FIRN_OK;
}

/* ---- Insertion ---- */

/* `whole` has the rows of the whole subset. */
static firn_status insert_own(firn_aligned *set, firn_subset subset, const firn_posed_terms *terms,
                              firn_posed_insertion whole, firn_error *err)
{
    if (!set->images)
        return FIRN_OK;
    int count = 0;
    int64_t term_count = firn_term_count(terms);
    size_t share_bytes = whole.target_count * sizeof *whole.shares;
    FIRN_TRY(describe_own(set, subset, &count, err));
    FIRN_TRY(
        firn_buffer_reserve(&set->rows, count + 1, term_count * sizeof(float) + share_bytes, err));
    float *coefficients = set->rows.memory;
    firn_target_share *shares = (firn_target_share *)(coefficients + count * term_count);
    if (whole.coefficients)
        move_rows(set, subset, set->worker, term_count * sizeof(float), whole.coefficients,
                  coefficients, false);
    for (int64_t i = 0; !whole.coefficients && i < count * term_count; i++)
        coefficients[i] = i % term_count == FIRN_TERM_IMAGE ? 1 : 0;
    if (whole.target_count > 0)
        move_rows(set, subset, set->worker, share_bytes, whole.shares, shares, false);
    whole.coefficients = coefficients;
    whole.shares = shares;
    if (set->input.data->particles->tilts)
        return firn_observations_insert(set->images, set->input.data, set->input.poses, terms,
                                        set->particles.memory, count, &whole, err);
    return set->images->operations->insert(set->images, terms, set->particles.memory, count, &whole,
                                           err);
}

/* A team adds over its followers alone, so a leader that works first hands its sums to one. */
static void add_over_ranks(const firn_aligned *set, const firn_volumes *sums)
{
    firn_team *team = set->input.team;
    firn_sum *voxels = sums->buffer.memory;
    size_t count = sums->stride_bytes * (size_t)sums->count / sizeof *voxels;
    int root = firn_team_first_worker(team);
    for (size_t first = 0; set->leader_works && first < count; first += PIECE_VOXELS) {
        int64_t length = firn_least(PIECE_VOXELS, (int64_t)(count - first));
        if (firn_team_leads(team))
            team->send(team, root, voxels + first, (size_t)length * sizeof *voxels);
        if (team->rank != root)
            continue;
        team->receive(team, FIRN_LEADER, set->piece, (size_t)length * sizeof *voxels);
        firn_posed_add_sums(voxels + first, set->piece, length);
    }
    if (firn_team_works(team))
        team->sum_to_worker(team, root, (float *)voxels, count * (sizeof *voxels / sizeof(float)));
    team->broadcast(team, root, voxels, count * sizeof *voxels);
}

firn_status firn_aligned_insert(firn_aligned *set, firn_subset subset,
                                const firn_posed_terms *terms,
                                const firn_aligned_insertion *insertion, firn_volumes *sums,
                                firn_error *err)
{
    firn_team *team = set->input.team;
    int count = insertion->target_count;
    assert(count >= 1 && count <= FIRN_MOST_TARGETS);
    firn_posed_insertion whole = {insertion->coefficients, count, insertion->shares,
                                  insertion->grid, .power = NULL};
    firn_status status = firn_volumes_reserve(sums, insertion->grid, count, sizeof(firn_sum), err);
    if (status == FIRN_OK) {
        for (int t = 0; t < count; t++)
            whole.sums[t] = firn_sums_in(sums, t);
        if (!set->images)
            memset(sums->buffer.memory, 0, sums->stride_bytes * (size_t)count);
        status = insert_own(set, subset, terms, whole, err);
    }
    FIRN_TRY(firn_aligned_agree(set, status, err));
    if (team->size > 1)
        add_over_ranks(set, sums);
#pragma omp parallel for
    for (int t = 0; t < count; t++)
        firn_sums_add_mates(insertion->grid, whole.sums[t]);
    return FIRN_OK;
}

/* ---- Noise ---- */

/* power is [group][shell]. counts is zeroed work space of that size and one more for each group. */
static void weigh_by_power(firn_aligned *set, firn_subset subset, int last_shell,
                           const double *power, double *counts)
{
    int64_t shells = set->shell_count, groups = set->setup.group_count;
    for (int64_t i = 0; i < subset.count; i++)
        counts[groups * shells + set->input.data->particles->optics_group[subset.ids[i]]] +=
            firn_observation_count(set->input.data->particles, subset.ids[i]);
    const double *particles = counts + groups * shells;
    for (int64_t g = 0; g < groups; g++)
        for (int i = 0; i < set->setup.groups[g].ends[last_shell]; i++)
            counts[g * shells + set->setup.groups[g].shell[i]] += 2; /* real components */
    for (int j = 0; j <= last_shell; j++) {
        double all_power = 0, all_count = 0;
        for (int64_t g = 0; g < groups; g++) {
            all_power += power[g * shells + j];
            all_count += particles[g] * counts[g * shells + j];
        }
        for (int64_t g = 0; g < groups; g++) {
            double each = counts[g * shells + j];
            double sum = all_power > 0 ? power[g * shells + j] +
                                             POOLED_PARTICLES * each * all_power / all_count
                                       : 0;
            set->noise_weight[g * shells + j] =
                sum > 0 ? (float)((particles[g] + POOLED_PARTICLES) * each / sum) : 0;
        }
    }
}

firn_status firn_aligned_measure_noise(firn_aligned *set, firn_subset subset,
                                       const firn_posed_terms *terms, const float *coefficients,
                                       firn_error *err)
{
    int64_t bins = (int64_t)set->setup.group_count * set->shell_count;
    double *power = NULL;
    firn_status status = FIRN_ALLOCATE(power, 2 * bins + set->setup.group_count, err);
    if (status == FIRN_OK)
        status = insert_own(set, subset, terms,
                            (firn_posed_insertion){.coefficients = coefficients,
                                                   .grid = firn_aligned_grid(set, 1, 0),
                                                   .power = power},
                            err);
    status = firn_aligned_agree(set, status, err);
    if (status == FIRN_OK) {
        set->input.team->sum(set->input.team, power, (size_t)bins);
        weigh_by_power(set, subset, terms->last_shell, power, power + bins);
    }
    free(power);
    return status;
}
