#include "parallel/team.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void enter_alone(firn_team *team, const char *stage)
{
    (void)team, (void)stage;
}

static void discount_alone(firn_team *team)
{
    (void)team;
}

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

static void *share_alone(firn_team *team, size_t bytes)
{
    (void)team, (void)bytes;
    return NULL;
}

firn_team firn_team_of_one(void)
{
    static const int host[] = {FIRN_LEADER};
    return (firn_team){.rank = FIRN_LEADER,
                       .size = 1,
                       .host = host,
                       .timeout_s = FIRN_DEFAULT_TIMEOUT_S,
                       .enter = enter_alone,
                       .discount_other_threads = discount_alone,
                       .agree = agree_alone,
                       .broadcast = broadcast_alone,
                       .sum = sum_alone,
                       .sum_to_worker = sum_to_worker_alone,
                       .share = share_alone};
}

const char *firn_team_test_word(const char *word)
{
    const char *words = getenv("FIRN_EXCHANGE"), *found = words ? strstr(words, word) : NULL;
    return found ? found + strlen(word) : NULL;
}

firn_status firn_team_check_same(firn_team *team, const char *subject, const char *text,
                                 firn_error *err)
{
    char leaders[256] = "";
    snprintf(leaders, sizeof leaders, "%s", text);
    team->broadcast(team, FIRN_LEADER, leaders, sizeof leaders);
    firn_status status = FIRN_OK;
    if (strncmp(leaders, text, sizeof leaders - 1) != 0)
        status = firn_fail(err, FIRN_BAD_INPUT,
                           "the ranks disagree on %s: this one has '%s' and the leader '%.255s'; "
                           "check that all run the same firn with the same options and files",
                           subject, text, leaders);
    return team->agree(team, subject, status, err);
}
