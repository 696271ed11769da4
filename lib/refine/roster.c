#include "refine/roster.h"

#include "base/alloc.h"
#include "geometry/rotation.h"

enum { WINDOW = 8192, DIRECTION_BITS = 7 };

typedef struct {
    int64_t first, end;
} span;

struct firn_roster {
    const firn_particles *particles;
    int half_count, run_count, worker_count;
    const int64_t *file_order; /* all particles */
    int64_t *order;            /* run after run, and within a run part after part */
    int64_t *run_start;        /* [run_count + 1], in order */
    span *left;                /* [run][worker]: what has not been handed out */
    bool in_file_order;
    bool by_parity;
    int64_t *place, *id_at; /* by parity: an id's index in the whole order, and the reverse */
};

static int run_of(const firn_roster *roster, int64_t id)
{
    const firn_particles *particles = roster->particles;
    int half = roster->by_parity         ? (int)(id % 2)
               : roster->half_count == 2 ? particles->half[id] - 1
                                         : 0;
    return half * particles->geometry_count +
           particles->geometry_of_optics[particles->optics_group[id]];
}

static span part_of(const firn_roster *roster, int run, int worker)
{
    int64_t start = roster->run_start[run], size = firn_roster_run_size(roster, run);
    return (span){start + size * worker / roster->worker_count,
                  start + size * (worker + 1) / roster->worker_count};
}

static span *left_of(const firn_roster *roster, int run, int worker)
{
    return &roster->left[(int64_t)run * roster->worker_count + worker];
}

/* Uses each run's first span as its cursor. */
static void list_in_file_order(firn_roster *roster)
{
    for (int run = 0; run < roster->run_count; run++)
        left_of(roster, run, 0)->first = roster->run_start[run];
    for (int64_t i = 0; i < roster->particles->count; i++) {
        int64_t id = roster->file_order[i];
        roster->order[left_of(roster, run_of(roster, id), 0)->first++] = id;
    }
    roster->in_file_order = true;
}

static firn_status set_up(firn_roster *roster, firn_error *err)
{
    int64_t count = roster->particles->count;
    FIRN_TRY(FIRN_ALLOCATE(roster->order, count, err));
    FIRN_TRY(FIRN_ALLOCATE(roster->run_start, roster->run_count + 1, err));
    FIRN_TRY(FIRN_ALLOCATE(roster->left, (int64_t)roster->run_count * roster->worker_count, err));
    for (int64_t id = 0; id < count; id++)
        roster->run_start[run_of(roster, id) + 1]++;
    for (int run = 0; run < roster->run_count; run++)
        roster->run_start[run + 1] += roster->run_start[run];
    firn_roster_reset(roster, NULL);
    if (!roster->by_parity)
        return FIRN_OK;
    FIRN_TRY(FIRN_ALLOCATE(roster->place, count, err));
    FIRN_TRY(FIRN_ALLOCATE(roster->id_at, count, err));
    for (int64_t i = 0; i < count; i++) {
        roster->place[roster->order[i]] = i;
        roster->id_at[i] = roster->order[i];
    }
    return FIRN_OK;
}

static firn_status create(const firn_particles *particles, const int64_t *file_order,
                          int half_count, bool by_parity, int worker_count, firn_roster **out,
                          firn_error *err)
{
    firn_roster *roster = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(roster, 1, err));
    roster->particles = particles;
    roster->file_order = file_order;
    roster->half_count = half_count;
    roster->by_parity = by_parity;
    roster->run_count = half_count * particles->geometry_count;
    roster->worker_count = worker_count;
    firn_status status = set_up(roster, err);
    if (status == FIRN_OK)
        *out = roster;
    else
        firn_roster_free(roster);
    return status;
}

firn_status firn_roster_create(const firn_particles *particles, const int64_t *file_order,
                               int half_count, int worker_count, firn_roster **out, firn_error *err)
{
    return create(particles, file_order, half_count, false, worker_count, out, err);
}

firn_status firn_roster_create_by_parity(const firn_particles *particles, const int64_t *file_order,
                                         int worker_count, firn_roster **out, firn_error *err)
{
    return create(particles, file_order, 2, true, worker_count, out, err);
}

void firn_roster_free(firn_roster *roster)
{
    if (!roster)
        return;
    free(roster->order);
    free(roster->run_start);
    free(roster->left);
    free(roster->place);
    free(roster->id_at);
    free(roster);
}

int firn_roster_run_count(const firn_roster *roster)
{
    return roster->run_count;
}

int64_t firn_roster_run_size(const firn_roster *roster, int run)
{
    return roster->run_start[run + 1] - roster->run_start[run];
}

firn_status firn_roster_share(const firn_roster *roster, int worker, int64_t **ids, int64_t *count,
                              firn_error *err)
{
    int64_t *places = NULL; /* [run]: that of its next particle in file order */
    *count = 0;
    FIRN_TRY(FIRN_ALLOCATE(
        *ids, roster->particles->count / roster->worker_count + roster->run_count, err));
    FIRN_TRY(FIRN_ALLOCATE(places, roster->run_count, err));
    for (int64_t i = 0; i < roster->particles->count; i++) {
        int64_t id = roster->file_order[i];
        int run = run_of(roster, id);
        span part = part_of(roster, run, worker);
        int64_t place = roster->run_start[run] + places[run]++;
        if (place >= part.first && place < part.end)
            (*ids)[(*count)++] = id;
    }
    free(places);
    return FIRN_OK;
}

/* A position on a Z curve over the upper hemisphere; opposite directions have the same slice. */
static int64_t direction_key(const firn_assignment *pose)
{
    firn_vector d = firn_viewing_direction(pose->rot_deg, pose->tilt_deg);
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

static void sort_by_direction(int64_t *ids, span part, const firn_assignment *poses)
{
    enum { ID_BITS = 62 - 2 * DIRECTION_BITS };
#pragma omp parallel
    {
#pragma omp for
        for (int64_t i = part.first; i < part.end; i++)
            ids[i] |= direction_key(&poses[ids[i]]) << ID_BITS;
#pragma omp for
        for (int64_t first = part.first; first < part.end; first += WINDOW) {
            int64_t count = part.end - first < WINDOW ? part.end - first : WINDOW;
            qsort(ids + first, (size_t)count, sizeof *ids, compare_numbers);
            for (int64_t i = first; i < first + count; i++)
                ids[i] &= ((int64_t)1 << ID_BITS) - 1;
        }
    }
}

void firn_roster_reset(firn_roster *roster, const firn_assignment *poses)
{
    if (!roster->in_file_order)
        list_in_file_order(roster);
    for (int run = 0; run < roster->run_count; run++) {
        for (int worker = 0; worker < roster->worker_count; worker++) {
            *left_of(roster, run, worker) = part_of(roster, run, worker);
            if (poses)
                sort_by_direction(roster->order, part_of(roster, run, worker), poses);
        }
    }
    roster->in_file_order = !poses;
}

void firn_roster_restrict(firn_roster *roster, const bool *chosen)
{
    for (int64_t part = 0; part < (int64_t)roster->run_count * roster->worker_count; part++) {
        span *left = &roster->left[part];
        int64_t end = left->first;
        for (int64_t i = left->first; i < left->end; i++)
            if (chosen[roster->order[i]])
                roster->order[end++] = roster->order[i];
        left->end = end;
    }
    roster->in_file_order = false;
}

void firn_roster_select(firn_roster *roster, int64_t *ids, int64_t count)
{
    int64_t *places = ids, next = 0;
    for (int64_t i = 0; i < count; i++)
        places[i] = roster->place[ids[i]];
    qsort(places, (size_t)count, sizeof *places, compare_numbers);
    for (int run = 0; run < roster->run_count; run++) {
        for (int worker = 0; worker < roster->worker_count; worker++) {
            span part = part_of(roster, run, worker), *left = left_of(roster, run, worker);
            *left = (span){part.first, part.first};
            for (; next < count && places[next] < part.end; next++)
                roster->order[left->end++] = roster->id_at[places[next]];
        }
    }
    for (int64_t i = 0; i < count; i++)
        ids[i] = roster->id_at[places[i]];
    roster->in_file_order = false;
}

static int64_t length(const span *s)
{
    return s->end - s->first;
}

static firn_id_list front_of(const firn_roster *roster, const span *s, int wanted)
{
    return (firn_id_list){roster->order + s->first, length(s) < wanted ? length(s) : wanted};
}

firn_id_list firn_roster_take(firn_roster *roster, int run, int worker, int wanted)
{
    span none = {0, 0}, *own = worker < 0 ? &none : left_of(roster, run, worker), *largest = own;
    if (length(own) > 0) {
        firn_id_list batch = front_of(roster, own, wanted);
        own->first += batch.count;
        return batch;
    }
    for (int other = 0; other < roster->worker_count; other++)
        if (length(left_of(roster, run, other)) > length(largest))
            largest = left_of(roster, run, other);
    int64_t half = (length(largest) + 1) / 2, count = half < wanted ? half : wanted;
    largest->end -= count;
    return (firn_id_list){roster->order + largest->end, count};
}

firn_id_list firn_roster_peek(const firn_roster *roster, int run, int worker, int wanted)
{
    if (worker < 0)
        return (firn_id_list){roster->order, 0};
    while (run + 1 < roster->run_count && length(left_of(roster, run, worker)) == 0)
        run++;
    return front_of(roster, left_of(roster, run, worker), wanted);
}
