#include "apps/refine_ranks_gpus.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"

static firn_status find_grant(const char *host_name, uint64_t *grant, firn_error *err)
{
    const char *step = getenv("SLURM_STEP_GPUS"), *slurm = step ? step : getenv("SLURM_JOB_GPUS");
    const char *pbs_path = getenv("PBS_GPUFILE");
    *grant = 0;
    if (getenv("CUDA_VISIBLE_DEVICES"))
        return FIRN_OK;
    if (slurm) {
        *grant = firn_placement_slurm_grant(slurm);
    } else if (pbs_path && firn_file_exists(pbs_path)) {
        char *text = NULL;
        size_t size = 0;
        FIRN_TRY(firn_file_read(pbs_path, &text, &size, err));
        *grant = firn_placement_pbs_grant(text, host_name);
        free(text);
    }
    return FIRN_OK;
}

/* A control group may have hidden the other devices already, and then the numbers do not apply. */
static void keep_granted(uint64_t grant, firn_usable_gpus *gpus)
{
    if (grant == 0 || (gpus->count < FIRN_MOST_DEVICES && grant >> gpus->count != 0))
        return;
    firn_usable_gpus all = *gpus;
    gpus->count = 0;
    for (int i = 0; i < all.count; i++) {
        int place = 0;
        for (int j = 0; j < all.count; j++)
            place += all.facts[j].bus_address < all.facts[i].bus_address ||
                     (all.facts[j].bus_address == all.facts[i].bus_address && j < i);
        if (grant >> place & 1) {
            gpus->ordinal[gpus->count] = all.ordinal[i];
            gpus->facts[gpus->count++] = all.facts[i];
        }
    }
}

firn_status firn_usable_gpus_find(const char *host_name, firn_usable_gpus *gpus, firn_error *err)
{
    int count = 0;
    uint64_t grant = 0;
    FIRN_TRY(firn_gpu_count(&count, err));
    gpus->count = count < FIRN_MOST_DEVICES ? count : FIRN_MOST_DEVICES;
    for (int i = 0; i < gpus->count; i++) {
        gpus->ordinal[i] = i;
        FIRN_TRY(firn_gpu_describe(i, &gpus->facts[i], err));
    }
    FIRN_TRY(find_grant(host_name, &grant, err));
    keep_granted(grant, gpus);
    return FIRN_OK;
}

/* FNV-1a. */
static uint64_t hash_text(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return hash;
}

firn_visible_gpus firn_usable_gpus_view(const firn_usable_gpus *gpus, int host)
{
    firn_visible_gpus view = {.host = host, .device_count = gpus->count};
    for (int i = 0; i < gpus->count; i++)
        view.identity[i] = hash_text(gpus->facts[i].uuid);
    return view;
}

firn_status firn_usable_gpus_refuse(const firn_usable_gpus *gpus, const char *value, int id,
                                    firn_error *err)
{
    firn_text list = {0};
    for (int i = 0; i < gpus->count; i++)
        firn_text_printf(&list, "%s%d (%s)", i > 0 ? ", " : "", i, gpus->facts[i].name);
    firn_error_set(err,
                   "--gpu %s: there is no device %d; this host has %s. The devices that a "
                   "scheduler or CUDA_VISIBLE_DEVICES grants count from 0; --gpu without a value "
                   "shares them out",
                   value, id, firn_text_string(&list));
    firn_text_free(&list);
    return FIRN_BAD_INPUT;
}
