/* Stands in for the cards of a host, in copies of the programs that are linked with it.
 *
 * FIRN_PRETEND lists the CUDA versions of the driver and the toolkit, what the build has code for,
 * and the cards' compute capabilities: "12020 12040;75-real 90;61 90". The cards are in
 * exclusive-process mode, and stay with the first process that tests them. A job gets the CPU. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cpu/cpu.h"
#include "gpu/gpu.h"

static const char *part(int index)
{
    const char *text = getenv("FIRN_PRETEND");
    for (text = text ? text : ";;"; index > 0; index--)
        text += strcspn(text, ";") + 1;
    return text;
}

/* 0 beyond the last. */
static int number(const char *text, int index)
{
    char *end = NULL;
    long value = strtol(text, &end, 10);
    for (; index > 0; index--)
        value = strtol(end, &end, 10);
    return (int)value;
}

bool firn_gpu_built(void)
{
    return true;
}

firn_status firn_gpu_count(int *count, firn_error *err)
{
    for (*count = 0; number(part(2), *count) > 0;)
        ++*count;
    return *count > 0 ? FIRN_OK : firn_fail(err, FIRN_DEVICE_ERROR, "no usable GPU");
}

firn_status firn_gpu_describe(int ordinal, firn_gpu_facts *facts, firn_error *err)
{
    *facts = (firn_gpu_facts){.capability = number(part(2), ordinal), .bus_address = ordinal};
    snprintf(facts->name, sizeof facts->name, "Card %d", facts->capability);
    snprintf(facts->uuid, sizeof facts->uuid, "GPU-%d", ordinal);
    return facts->capability ? FIRN_OK : firn_fail(err, FIRN_BAD_INPUT, "no such device");
}

void firn_gpu_versions(int *driver, int *runtime)
{
    *driver = number(part(0), 0);
    *runtime = number(part(0), 1);
}

const char *firn_gpu_architectures(void)
{
    static char text[64];
    snprintf(text, sizeof text, "%.*s", (int)strcspn(part(1), ";"), part(1));
    return text;
}

firn_status firn_gpu_test(int ordinal, firn_error *err)
{
    char path[32];
    snprintf(path, sizeof path, "card%d", ordinal);
    int file = open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (file < 0)
        return firn_fail(err, FIRN_DEVICE_ERROR, "the device is busy or unavailable");
    close(file);
    return FIRN_OK;
}

firn_status firn_gpu_open(const firn_gpu_options *options, firn_device **out, firn_error *err)
{
    firn_gpu_facts facts;
    *out = NULL;
    FIRN_TRY(firn_gpu_describe(options->ordinal, &facts, err));
    FIRN_TRY(firn_gpu_check(&facts, err));
    return firn_cpu_open(1, out, err);
}
