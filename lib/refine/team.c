#include "refine/team.h"

static firn_status agree_alone(firn_team *team, const char *stage, firn_status status,
                               firn_error *err)
{
    (void)team, (void)stage, (void)err;
    return status;
}

static void broadcast_alone(firn_team *team, int root, void *data, size_t bytes)
{
    (void)team, (void)root, (void)data, (void)bytes;
}

static void sum_alone(firn_team *team, double *values, size_t count)
{
    (void)team, (void)values, (void)count;
}

static void sum_to_worker_alone(firn_team *team, int root, float *values, size_t count)
{
    (void)team, (void)root, (void)values, (void)count;
}

firn_team firn_team_of_one(void)
{
    return (firn_team){.rank = FIRN_LEADER,
                       .size = 1,
                       .agree = agree_alone,
                       .broadcast = broadcast_alone,
                       .sum = sum_alone,
                       .sum_to_worker = sum_to_worker_alone};
}
