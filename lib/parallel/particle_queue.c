#include "parallel/particle_queue.h"

#include "base/alloc.h"

enum { WINDOW = 8192, DIRECTION_BITS = 7 };

typedef struct {
    int64_t first, end;
} span;

struct firn_particle_queue {
    const firn_particles *particles;
    firn_queue_split split;
    int run_count, worker_count;
    const int64_t *file_order; /* all particles */
    int64_t *order;            /* run after run, and within a run part after part */
    int64_t *run_start;        /* [run_count + 1], in order */
    span *left;                /* [run][worker]: what has not been handed out */
    bool in_file_order;
    int64_t *place, *id_at; /* by parity: an id's index in the whole order, and the reverse */
};

static int run_of(const firn_particle_queue *queue, int64_t id)
{
    const firn_particles *particles = queue->particles;
    int half = queue->split == FIRN_SPLIT_BY_PARITY     ? (int)(id % 2)
               : queue->split == FIRN_SPLIT_BY_HALF_SET ? particles->half[id] - 1
                                                        : 0;
    return half * particles->geometry_count +
           particles->geometry_of_optics[particles->optics_group[id]];
}

static int half_count(const firn_particle_queue *queue)
{
    return queue->split == FIRN_UNSPLIT ? 1 : 2;
}

/* How many worker_count'ths of a run the workers before this one have. */
static int shares_before(const firn_particle_queue *queue, int run, int worker)
{
    int half = run / queue->particles->geometry_count;
    int shares = half_count(queue) * worker - half * queue->worker_count;
    return shares < 0 ? 0 : shares < queue->worker_count ? shares : queue->worker_count;
}

static span part_of(const firn_particle_queue *queue, int run, int worker)
{
    int64_t start = queue->run_start[run], size = firn_particle_queue_run_size(queue, run);
    return (span){start + size * shares_before(queue, run, worker) / queue->worker_count,
                  start + size * shares_before(queue, run, worker + 1) / queue->worker_count};
}

static int64_t length(const span *s)
{
    return s->end - s->first;
}

static span *left_of(const firn_particle_queue *queue, int run, int worker)
{
    return &queue->left[(int64_t)run * queue->worker_count + worker];
}

/* Uses each run's first span as its cursor. */
static void list_in_file_order(firn_particle_queue *queue)
{
    for (int run = 0; run < queue->run_count; run++)
        left_of(queue, run, 0)->first = queue->run_start[run];
    for (int64_t i = 0; i < queue->particles->count; i++) {
        int64_t id = queue->file_order[i];
        queue->order[left_of(queue, run_of(queue, id), 0)->first++] = id;
    }
    queue->in_file_order = true;
}

static firn_status set_up(firn_particle_queue *queue, firn_error *err)
{
    int64_t count = queue->particles->count;
    FIRN_TRY(FIRN_ALLOCATE(queue->order, count, err));
    FIRN_TRY(FIRN_ALLOCATE(queue->run_start, queue->run_count + 1, err));
    FIRN_TRY(FIRN_ALLOCATE(queue->left, (int64_t)queue->run_count * queue->worker_count, err));
    for (int64_t id = 0; id < count; id++)
        queue->run_start[run_of(queue, id) + 1]++;
    for (int run = 0; run < queue->run_count; run++)
        queue->run_start[run + 1] += queue->run_start[run];
    firn_particle_queue_reset(queue);
    if (queue->split != FIRN_SPLIT_BY_PARITY)
        return FIRN_OK;
    FIRN_TRY(FIRN_ALLOCATE(queue->place, count, err));
    FIRN_TRY(FIRN_ALLOCATE(queue->id_at, count, err));
    for (int64_t i = 0; i < count; i++) {
        queue->place[queue->order[i]] = i;
        queue->id_at[i] = queue->order[i];
    }
    return FIRN_OK;
}

firn_status firn_particle_queue_create(const firn_particles *particles, const int64_t *file_order,
                                       firn_queue_split split, int worker_count,
                                       firn_particle_queue **out, firn_error *err)
{
    firn_particle_queue *queue = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(queue, 1, err));
    queue->particles = particles;
    queue->file_order = file_order;
    queue->split = split;
    queue->run_count = half_count(queue) * particles->geometry_count;
    queue->worker_count = worker_count;
    firn_status status = set_up(queue, err);
    if (status == FIRN_OK)
        *out = queue;
    else
        firn_particle_queue_free(queue);
    return status;
}

void firn_particle_queue_free(firn_particle_queue *queue)
{
    if (!queue)
        return;
    free(queue->order);
    free(queue->run_start);
    free(queue->left);
    free(queue->place);
    free(queue->id_at);
    free(queue);
}

int firn_particle_queue_run_count(const firn_particle_queue *queue)
{
    return queue->run_count;
}

int64_t firn_particle_queue_run_size(const firn_particle_queue *queue, int run)
{
    return queue->run_start[run + 1] - queue->run_start[run];
}

bool firn_particle_queue_is_home(const firn_particle_queue *queue, int run, int worker)
{
    return worker < 0 || shares_before(queue, run, worker + 1) > shares_before(queue, run, worker);
}

int firn_particle_queue_turn(const firn_particle_queue *queue, int run, int worker)
{
    int skipped = firn_particle_queue_is_home(queue, 0, worker) ? 0 : queue->run_count / 2;
    return (run + skipped) % queue->run_count;
}

bool firn_particle_queue_has_own(const firn_particle_queue *queue, int run, int worker)
{
    return worker >= 0 && length(left_of(queue, run, worker)) > 0;
}

int64_t firn_particle_queue_left(const firn_particle_queue *queue, int run)
{
    int geometries = queue->particles->geometry_count, end = (run / geometries + 1) * geometries;
    int64_t left = 0;
    for (; run < end; run++)
        for (int worker = 0; worker < queue->worker_count; worker++)
            left += length(left_of(queue, run, worker));
    return left;
}

firn_status firn_particle_queue_share(const firn_particle_queue *queue, int worker, int64_t **ids,
                                      int64_t *count, firn_error *err)
{
    int64_t *places = NULL; /* [run]: that of its next particle in file order */
    int64_t room = 0;
    *count = 0;
    for (int run = 0; run < queue->run_count; run++) {
        span part = part_of(queue, run, worker);
        room += length(&part);
    }
    FIRN_TRY(FIRN_ALLOCATE(*ids, room, err));
    FIRN_TRY(FIRN_ALLOCATE(places, queue->run_count, err));
    for (int64_t i = 0; i < queue->particles->count; i++) {
        int64_t id = queue->file_order[i];
        int run = run_of(queue, id);
        span part = part_of(queue, run, worker);
        int64_t place = queue->run_start[run] + places[run]++;
        if (place >= part.first && place < part.end)
            (*ids)[(*count)++] = id;
    }
    free(places);
    return FIRN_OK;
}

/* A position on a Z curve over the upper hemisphere; opposite directions have the same slice. */
static int64_t direction_key(firn_vector d)
{
    double reach = copysign(0.499, d.z) / sqrt(1 + fabs(d.z)); /* keeps areas equal */
    int x = (int)((0.5 + reach * d.x) * (1 << DIRECTION_BITS));
    int y = (int)((0.5 + reach * d.y) * (1 << DIRECTION_BITS));
    int64_t key = 0;
    for (int bit = 0; bit < DIRECTION_BITS; bit++)
        key |= (int64_t)(((x >> bit) & 1) | ((y >> bit) & 1) << 1) << (2 * bit);
    return key;
}

static int compare_numbers(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void sort_by_direction(int64_t *ids, span part, firn_direction_of *direction_of,
                              const void *context)
{
    enum { ID_BITS = 62 - 2 * DIRECTION_BITS };
#pragma omp parallel
    {
#pragma omp for
        for (int64_t i = part.first; i < part.end; i++)
            ids[i] |= direction_key(direction_of(context, ids[i])) << ID_BITS;
#pragma omp for
        for (int64_t first = part.first; first < part.end; first += WINDOW) {
            int64_t count = part.end - first < WINDOW ? part.end - first : WINDOW;
            qsort(ids + first, (size_t)count, sizeof *ids, compare_numbers);
            for (int64_t i = first; i < first + count; i++)
                ids[i] &= ((int64_t)1 << ID_BITS) - 1;
        }
    }
}

void firn_particle_queue_reset(firn_particle_queue *queue)
{
    if (!queue->in_file_order)
        list_in_file_order(queue);
    for (int run = 0; run < queue->run_count; run++)
        for (int worker = 0; worker < queue->worker_count; worker++)
            *left_of(queue, run, worker) = part_of(queue, run, worker);
}

void firn_particle_queue_sort(firn_particle_queue *queue, firn_direction_of *direction_of,
                              const void *context)
{
    for (int64_t part = 0; part < (int64_t)queue->run_count * queue->worker_count; part++)
        sort_by_direction(queue->order, queue->left[part], direction_of, context);
    queue->in_file_order = false;
}

void firn_particle_queue_restrict(firn_particle_queue *queue, const bool *chosen)
{
    for (int64_t part = 0; part < (int64_t)queue->run_count * queue->worker_count; part++) {
        span *left = &queue->left[part];
        int64_t end = left->first;
        for (int64_t i = left->first; i < left->end; i++)
            if (chosen[queue->order[i]])
                queue->order[end++] = queue->order[i];
        left->end = end;
    }
    queue->in_file_order = false;
}

void firn_particle_queue_select(firn_particle_queue *queue, int64_t *ids, int64_t count)
{
    int64_t *places = ids, next = 0;
    for (int64_t i = 0; i < count; i++)
        places[i] = queue->place[ids[i]];
    qsort(places, (size_t)count, sizeof *places, compare_numbers);
    for (int run = 0; run < queue->run_count; run++) {
        for (int worker = 0; worker < queue->worker_count; worker++) {
            span part = part_of(queue, run, worker), *left = left_of(queue, run, worker);
            *left = (span){part.first, part.first};
            for (; next < count && places[next] < part.end; next++)
                queue->order[left->end++] = queue->id_at[places[next]];
        }
    }
    for (int64_t i = 0; i < count; i++)
        ids[i] = queue->id_at[places[i]];
    queue->in_file_order = false;
}

static firn_id_list front_of(const firn_particle_queue *queue, const span *s, int wanted)
{
    return (firn_id_list){queue->order + s->first, length(s) < wanted ? length(s) : wanted};
}

firn_id_list firn_particle_queue_take(firn_particle_queue *queue, int run, int worker, int wanted)
{
    span none = {0, 0}, *own = worker < 0 ? &none : left_of(queue, run, worker), *largest = own;
    if (length(own) > 0) {
        firn_id_list batch = front_of(queue, own, wanted);
        own->first += batch.count;
        return batch;
    }
    for (int other = 0; other < queue->worker_count; other++)
        if (length(left_of(queue, run, other)) > length(largest))
            largest = left_of(queue, run, other);
    int64_t half = (length(largest) + 1) / 2, count = half < wanted ? half : wanted;
    largest->end -= count;
    return (firn_id_list){queue->order + largest->end, count};
}

firn_id_list firn_particle_queue_peek(const firn_particle_queue *queue, int run, int worker,
                                      int wanted)
{
    if (worker < 0)
        return (firn_id_list){queue->order, 0};
    while (run + 1 < queue->run_count && length(left_of(queue, run, worker)) == 0)
        run++;
    return front_of(queue, left_of(queue, run, worker), wanted);
}
