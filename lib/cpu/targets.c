#include "cpu/targets.h"

#include <sched.h>
#include <string.h>

/* Merging a copy costs about as much as one particle for each of these. */
enum { BYTES_PER_PARTICLE = 1 << 20 };

/* A claim has fields of FIELD_BITS for x, y, z and the radius, in units of GRAIN voxels. */
enum {
    FIELD_BITS = 13,
    FIELD_MASK = (1 << FIELD_BITS) - 1,
    ZERO = 1 << (FIELD_BITS - 1),
    GRAIN = 2
};

/* A pixel writes up to sqrt(3) voxels away, and rounding moves a ball's centre as far again. */
#define CLAIM_MARGIN 3.5f

static int64_t used_index(const firn_insertion_targets *targets, int thread, int class_index)
{
    return (int64_t)thread * (targets->setup->search->imaging.class_count + 64) + class_index;
}

static firn_sum *shared_sums(const firn_insertion_targets *targets, int class_index)
{
    const firn_search_setup *setup = targets->setup;
    return firn_cpu_sums(setup->search->sums[class_index])->sums.voxels;
}

static firn_sum *private_sums(const firn_insertion_targets *targets, int thread, int class_index)
{
    return (firn_sum *)targets->copies[thread].memory +
           (size_t)class_index * firn_volume_voxels(targets->private_grid);
}

/* If nobody else writes to the shared volume, it serves as the first thread's copy. */
static int first_copy(const firn_insertion_targets *targets)
{
    return targets->all_private ? 1 : 0;
}

firn_status firn_targets_plan(const firn_search_setup *setup, firn_buffer *copies,
                              firn_insertion_targets *targets, firn_error *err)
{
    int class_count = setup->search->imaging.class_count, threads = setup->thread_count;
    int64_t paying = (setup->search->particle_count / threads + 1) * BYTES_PER_PARTICLE;
    size_t most_voxels = (size_t)firn_least(setup->limits.private_bytes, paying) /
                         sizeof(firn_sum) / (size_t)class_count;
    firn_volume_grid grid = setup->grid;
    while (threads > 1 && grid.radius > 0 && firn_volume_voxels(grid) > most_voxels) {
        grid.radius--;
        grid.reach--;
    }
    *targets =
        (firn_insertion_targets){setup, grid, grid.radius == setup->grid.radius, .copies = copies};
    FIRN_TRY(FIRN_TAKE(setup->pool, targets->used, used_index(targets, threads, 0), err));
    FIRN_TRY(FIRN_TAKE(setup->pool, targets->claims, threads, err));
    /* Reserving the limit saves fresh pages whenever the current size grows. */
    int64_t bytes = (int64_t)(firn_volume_voxels(grid) * sizeof(firn_sum)) * class_count;
    for (int thread = first_copy(targets); thread < threads; thread++)
        FIRN_TRY(firn_buffer_reserve(&copies[thread], firn_most(bytes, setup->limits.private_bytes),
                                     1, err));
    return FIRN_OK;
}

firn_target firn_targets_find(const firn_insertion_targets *targets, int thread, int class_index,
                              float reach)
{
    bool shared = !targets->all_private && reach > (float)targets->private_grid.radius;
    if (shared || thread < first_copy(targets))
        return (firn_target){shared_sums(targets, class_index), targets->setup->grid, shared};
    targets->used[used_index(targets, thread, class_index)] = true;
    return (firn_target){private_sums(targets, thread, class_index), targets->private_grid, false};
}

/* Classes beyond the bits that are left share their claims, which is safe. */
static uint64_t pack_claim(int class_index, firn_claimed_ball ball)
{
    uint64_t word = (uint64_t)class_index;
    for (int axis = 0; axis < 3; axis++)
        word = word << FIELD_BITS | (uint64_t)(ball.centre[axis] / GRAIN + (ZERO + 0.5f));
    return word << FIELD_BITS | (uint64_t)((ball.radius + CLAIM_MARGIN) / GRAIN + 1);
}

static bool claims_touch(uint64_t a, uint64_t b)
{
    if (b == 0 || a >> (4 * FIELD_BITS) != b >> (4 * FIELD_BITS))
        return false;
    int reach = (int)(a & FIELD_MASK) + (int)(b & FIELD_MASK), apart = 0, from_mate = 0;
    for (int field = 1; field <= 3; field++) {
        int u = (int)(a >> (field * FIELD_BITS) & FIELD_MASK) - ZERO;
        int v = (int)(b >> (field * FIELD_BITS) & FIELD_MASK) - ZERO;
        apart += (u - v) * (u - v);
        from_mate += (u + v) * (u + v);
    }
    return firn_least(apart, from_mate) <= reach * reach;
}

static void wait_for(const firn_claim *other, uint64_t word)
{
    enum { SPINS_BEFORE_YIELDING = 4096 };
    for (int spins = 0; claims_touch(word, atomic_load(&other->word)); spins++)
        if (spins >= SPINS_BEFORE_YIELDING)
            sched_yield();
}

/* Burns's mutual exclusion (1980): a thread announces its claim, steps back for a lower thread
 * whose claim touches it, and outwaits a higher one. */
void firn_targets_claim(const firn_insertion_targets *targets, int thread, int class_index,
                        firn_claimed_ball ball)
{
    firn_claim *claims = targets->claims;
    uint64_t word = pack_claim(class_index, ball);
    atomic_store(&claims[thread].word, word);
    for (int lower = 0; lower < thread;) {
        if (!claims_touch(word, atomic_load(&claims[lower].word))) {
            lower++;
            continue;
        }
        firn_targets_release(targets, thread);
        wait_for(&claims[lower], word);
        atomic_store(&claims[thread].word, word);
        lower = 0;
    }
    for (int higher = thread + 1; higher < targets->setup->thread_count; higher++)
        wait_for(&claims[higher], word);
}

void firn_targets_release(const firn_insertion_targets *targets, int thread)
{
    atomic_store_explicit(&targets->claims[thread].word, 0, memory_order_release);
}

/* Returns the voxels read. Nothing lies more than two voxels beyond the radius. */
static int64_t merge_plane(const firn_insertion_targets *targets, int class_index, int z)
{
    firn_volume_grid grid = targets->private_grid;
    int64_t voxels = 0;
    for (int thread = 0; thread < targets->setup->thread_count; thread++) {
        if (!targets->used[used_index(targets, thread, class_index)])
            continue;
        for (int y = -grid.reach; y <= grid.reach; y++) {
            int room = (grid.radius + 2) * (grid.radius + 2) - y * y - z * z;
            if (room < 0)
                continue;
            int length = (int)firn_least((int)sqrtf((float)room), grid.reach) + 1;
            float *restrict from = (float *)(private_sums(targets, thread, class_index) +
                                             firn_volume_index(grid, 0, y, z));
            float *restrict to = (float *)(shared_sums(targets, class_index) +
                                           firn_volume_index(targets->setup->grid, 0, y, z));
            for (int i = 0; i < 4 * length; i++)
                to[i] += from[i];
            memset(from, 0, (size_t)length * sizeof(firn_sum));
            voxels += length;
        }
    }
    return voxels;
}

double firn_targets_merge(const firn_insertion_targets *targets)
{
    const firn_search_setup *setup = targets->setup;
    int class_count = setup->search->imaging.class_count,
        depth = firn_volume_depth(targets->private_grid);
    int64_t voxels = 0;
#pragma omp parallel for collapse(2) schedule(dynamic) reduction(+ : voxels) num_threads(setup->thread_count)
    for (int c = 0; c < class_count; c++)
        for (int z = -depth; z <= depth; z++)
            voxels += merge_plane(targets, c, z);
    memset(targets->used, 0, (size_t)used_index(targets, setup->thread_count, 0));
    return (double)voxels * sizeof(firn_sum);
}
