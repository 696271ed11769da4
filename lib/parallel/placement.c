#include "parallel/placement.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* ---- The grammar ---- */

static bool is_cpu(const char *entry)
{
    return strncmp(entry, "cpu", 3) == 0 && (entry[3] == ':' || entry[3] == '\0');
}

/* NULL after the last. */
static const char *next_entry(const char *entry)
{
    const char *colon = strchr(entry, ':');
    return colon ? colon + 1 : NULL;
}

/* A value with a cpu entry is always taken as a list, so that the word is never passed over. */
bool firn_placement_is_automatic(const char *value)
{
    const char *colon = strrchr(value, ':'), *last = colon ? colon + 1 : value;
    return !isdigit((unsigned char)last[0]) && !strcasestr(value, "cpu");
}

static firn_status check_entry(const char *value, const char *id, firn_error *err)
{
    for (int count = 1;; count++, id++) {
        size_t digits = strspn(id, "0123456789");
        if (digits == 0 || !strchr(":,", id[digits]))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--gpu %s: expected an entry for each follower, with colons between "
                             "them: device numbers with commas between them, or the word cpu, as "
                             "in 0:1, 0,1:2,3 or 0:cpu",
                             value);
        if (strtol(id, NULL, 10) >= FIRN_MOST_DEVICES || count > FIRN_MOST_DEVICES)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--gpu %s: device numbers must be below %d, and an entry can have no "
                             "more than that many",
                             value, FIRN_MOST_DEVICES);
        id += digits;
        if (*id != ',')
            return FIRN_OK;
    }
}

firn_status firn_placement_check(const char *value, firn_error *err)
{
    if (firn_placement_is_automatic(value))
        return FIRN_OK;
    for (const char *entry = value; entry; entry = next_entry(entry))
        if (!is_cpu(entry))
            FIRN_TRY(check_entry(value, entry, err));
    return FIRN_OK;
}

static int count_entries(const char *value)
{
    int count = 0;
    for (const char *entry = value; entry; entry = next_entry(entry))
        count++;
    return count;
}

static const char *entry_at(const char *value, int index)
{
    for (index %= count_entries(value); index > 0; index--)
        value += strcspn(value, ":") + 1;
    return value;
}

bool firn_placement_wants_gpu(const char *value, int worker)
{
    return firn_placement_is_automatic(value) || !is_cpu(entry_at(value, worker));
}

typedef struct {
    int count;
    int id[FIRN_MOST_DEVICES];
} id_list;

static id_list read_entry(const char *entry)
{
    id_list list = {0};
    for (char *end = NULL; isdigit((unsigned char)*entry); entry = end + (*end == ','))
        list.id[list.count++] = (int)strtol(entry, &end, 10);
    return list;
}

/* ---- Choosing ---- */

typedef struct {
    const char *value;
    bool automatic;
    const firn_visible_gpus *views;
    int worker_count, thread_count;
    firn_gpu_choice *choices;
} layout;

static int load_of(const layout *l, int worker, int id)
{
    const firn_visible_gpus *view = &l->views[worker];
    int load = 0;
    for (int other = 0; other < l->worker_count; other++)
        for (int i = 0; l->views[other].host == view->host && i < l->choices[other].device_count;
             i++)
            load += l->views[other].identity[l->choices[other].id[i]] == view->identity[id];
    return load;
}

static bool is_confined(const layout *l, int worker)
{
    const firn_visible_gpus *view = &l->views[worker];
    for (int other = 0; view->device_count == 1 && other < l->worker_count; other++)
        if (l->views[other].host == view->host && l->views[other].device_count == 1 &&
            l->views[other].identity[0] != view->identity[0])
            return true;
    return false;
}

/* Starts at the worker's own stretch of the host's devices, which keeps neighbours together. */
static id_list all_visible(const layout *l, int worker)
{
    int place = 0, count = 1;
    for (int other = 0; other < l->worker_count; other++) {
        bool neighbour = other != worker && l->views[other].host == l->views[worker].host;
        place += neighbour && other < worker;
        count += neighbour;
    }
    id_list list = {.count = l->views[worker].device_count};
    for (int i = 0; i < list.count; i++)
        list.id[i] = (list.count * place / count + i) % list.count;
    return list;
}

/* Entries beyond the workers' own are dealt out in turn. */
static id_list choices_of(const layout *l, int entry)
{
    int worker = entry % l->worker_count;
    if (!firn_placement_wants_gpu(l->value, worker))
        return (id_list){0};
    if (l->automatic || is_confined(l, worker))
        return all_visible(l, worker);
    return read_entry(entry_at(l->value, entry));
}

static void take_first_devices(const layout *l)
{
    for (int fewest = 1, next = INT_MAX; fewest <= FIRN_MOST_DEVICES;
         fewest = next, next = INT_MAX) {
        for (int worker = 0; worker < l->worker_count; worker++) {
            id_list list = choices_of(l, worker);
            if (list.count > fewest && list.count < next)
                next = list.count;
            if (list.count != fewest)
                continue;
            int best = list.id[0];
            for (int i = 1; i < list.count; i++)
                if (load_of(l, worker, list.id[i]) < load_of(l, worker, best))
                    best = list.id[i];
            l->choices[worker].id[l->choices[worker].device_count++] = best;
        }
    }
}

/* The first id of the entry that is opened less often than the entry names it; -1 for none. */
static int find_idle(const layout *l, int entry)
{
    int worker = entry % l->worker_count;
    id_list list = choices_of(l, entry);
    for (int i = 0; i < list.count; i++) {
        int mentions = 0;
        for (int j = 0; j <= i; j++)
            mentions += list.id[j] == list.id[i];
        if (list.id[i] < l->views[worker].device_count && load_of(l, worker, list.id[i]) < mentions)
            return list.id[i];
    }
    return -1;
}

static void take_idle_devices(const layout *l)
{
    int entry_count = l->automatic ? 0 : count_entries(l->value);
    int most =
        l->automatic && l->thread_count < FIRN_MOST_DEVICES ? l->thread_count : FIRN_MOST_DEVICES;
    for (int held = 1; held < most; held++) {
        for (int entry = 0; entry < l->worker_count || entry < entry_count; entry++) {
            firn_gpu_choice *choice = &l->choices[entry % l->worker_count];
            int id = choice->device_count == held ? find_idle(l, entry) : -1;
            if (id >= 0)
                choice->id[choice->device_count++] = id;
        }
    }
}

static int first_sharer(const layout *l, int worker)
{
    const firn_visible_gpus *view = &l->views[worker];
    for (int other = 0; l->choices[worker].device_count > 0 && other < worker; other++)
        if (l->views[other].host == view->host && l->choices[other].device_count > 0 &&
            l->views[other].identity[l->choices[other].id[0]] ==
                view->identity[l->choices[worker].id[0]])
            return other;
    return worker;
}

int firn_placement_choose(const char *value, const firn_visible_gpus *views, int worker_count,
                          int thread_count, firn_gpu_choice *choices, int *unseen_id)
{
    layout l = {value,  firn_placement_is_automatic(value), views, worker_count, thread_count,
                choices};
    memset(choices, 0, (size_t)worker_count * sizeof *choices);
    for (int worker = 0; worker < worker_count; worker++) {
        id_list list = choices_of(&l, worker);
        for (int i = 0; i < list.count; i++) {
            *unseen_id = list.id[i];
            if (list.id[i] >= views[worker].device_count)
                return worker;
        }
    }
    take_first_devices(&l);
    take_idle_devices(&l);
    for (int worker = 0; worker < worker_count; worker++) {
        choices[worker].first_sharer = first_sharer(&l, worker);
        for (int i = 0; i < choices[worker].device_count; i++)
            choices[worker].sharing_count[i] = load_of(&l, worker, choices[worker].id[i]);
    }
    return -1;
}

/* ---- Schedulers ---- */

static uint64_t bits_between(long first, long last)
{
    uint64_t bits = 0;
    for (long i = first; i >= 0 && i <= last && i < FIRN_MOST_DEVICES; i++)
        bits |= (uint64_t)1 << i;
    return bits;
}

uint64_t firn_placement_slurm_grant(const char *text)
{
    uint64_t grant = 0;
    for (char *end = NULL; isdigit((unsigned char)*text); text = end + (*end == ',')) {
        long first = strtol(text, &end, 10);
        grant |= bits_between(first, *end == '-' ? strtol(end + 1, &end, 10) : first);
    }
    return *text == '\0' ? grant : 0;
}

/* Either name may come with its domain. */
uint64_t firn_placement_pbs_grant(const char *text, const char *host)
{
    uint64_t grant = 0;
    size_t short_length = strcspn(host, ".");
    while (*text) {
        size_t length = strcspn(text, "\n"), digits = length;
        while (digits > 0 && isdigit((unsigned char)text[digits - 1]))
            digits--;
        bool names_gpu = digits < length && digits >= short_length + 4 &&
                         strncmp(text + digits - 4, "-gpu", 4) == 0;
        if (names_gpu && strncmp(text, host, short_length) == 0 &&
            (digits == short_length + 4 || text[short_length] == '.')) {
            long device = strtol(text + digits, NULL, 10);
            grant |= bits_between(device, device);
        }
        text += length + (text[length] == '\n');
    }
    return grant;
}
