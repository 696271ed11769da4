#include "refine/placement.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* ---- The grammar ---- */

bool firn_placement_is_automatic(const char *value)
{
    const char *colon = strrchr(value, ':');
    return !isdigit((unsigned char)(colon ? colon[1] : value[0]));
}

firn_status firn_placement_check(const char *value, firn_error *err)
{
    if (firn_placement_is_automatic(value))
        return FIRN_OK;
    for (const char *id = value;; id++) {
        size_t digits = strspn(id, "0123456789");
        if (digits == 0 || !strchr(":,", id[digits]))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--gpu %s: expected device numbers with colons between followers and "
                             "commas between one follower's devices, such as 0:1 or 0,1:2,3",
                             value);
        if (strtol(id, NULL, 10) >= FIRN_DEVICE_ID_LIMIT)
            return firn_fail(err, FIRN_BAD_INPUT, "--gpu %s: device numbers must be below %d",
                             value, FIRN_DEVICE_ID_LIMIT);
        id += digits;
        if (*id == '\0')
            return FIRN_OK;
    }
}

/* Reads the id at *cursor and moves past its separator. *cursor becomes NULL after the last id
 * of a list whose separators are those given. */
static int next_id(const char **cursor, const char *separators)
{
    char *end = NULL;
    int id = (int)strtol(*cursor, &end, 10);
    *cursor = *end != '\0' && strchr(separators, *end) ? end + 1 : NULL;
    return id;
}

static const char *entry_of(const char *value, int worker)
{
    const char *entry = value;
    for (int i = 0; i < worker; i++) {
        const char *colon = strchr(entry, ':');
        entry = colon ? colon + 1 : value;
    }
    return entry;
}

static int count_ids(const char *list, const char *separators)
{
    int count = 0;
    for (; list; count++)
        next_id(&list, separators);
    return count;
}

/* ---- Seating ---- */

static int least_loaded(const char *entry, const int *loads)
{
    int best = next_id(&entry, ",");
    while (entry) {
        int id = next_id(&entry, ",");
        if (loads[id] < loads[best])
            best = id;
    }
    return best;
}

static firn_seat listed_seat(const char *value, firn_workers workers, int worker)
{
    int loads[FIRN_DEVICE_ID_LIMIT] = {0};
    int device = 0, most_choices = count_ids(value, ":,");
    for (int choices = 1; choices <= most_choices; choices++) {
        for (int other = 0; other < workers.count; other++) {
            if (workers.host[other] != workers.host[worker])
                continue;
            const char *entry = entry_of(value, other);
            if (count_ids(entry, ",") != choices)
                continue;
            int id = least_loaded(entry, loads);
            loads[id]++;
            if (other == worker)
                device = id;
        }
    }
    return (firn_seat){device, loads[device]};
}

static int count_on_host(firn_workers workers, int host, int end)
{
    int count = 0;
    for (int other = 0; other < end; other++)
        count += workers.host[other] == host;
    return count;
}

int firn_workers_on_host(firn_workers workers, int worker)
{
    return count_on_host(workers, workers.host[worker], workers.count);
}

static firn_seat automatic_seat(firn_workers workers, int worker, int device_count)
{
    int place = count_on_host(workers, workers.host[worker], worker);
    int count = firn_workers_on_host(workers, worker);
    assert(count > 0);
    firn_seat seat = {.device = device_count * place / count};
    for (int other = 0; other < count; other++)
        seat.sharing_count += device_count * other / count == seat.device;
    return seat;
}

firn_seat firn_placement_seat(const char *value, firn_workers workers, int worker, int device_count)
{
    return firn_placement_is_automatic(value) ? automatic_seat(workers, worker, device_count)
                                              : listed_seat(value, workers, worker);
}

int firn_placement_list_idle(const char *value, firn_workers workers, firn_text *ids)
{
    if (firn_placement_is_automatic(value))
        return 0;
    bool idle[FIRN_DEVICE_ID_LIMIT] = {false};
    for (const char *list = value; list;)
        idle[next_id(&list, ":,")] = true;
    for (int worker = 0; worker < workers.count; worker++)
        idle[listed_seat(value, workers, worker).device] = false;

    int count = 0;
    for (int id = 0; id < FIRN_DEVICE_ID_LIMIT; id++)
        if (idle[id])
            firn_text_printf(ids, "%s%d", count++ > 0 ? ", " : "", id);
    return count;
}
