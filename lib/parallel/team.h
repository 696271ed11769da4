/* The processes that share a refinement.
 *
 * Rank 0 is the leader. The workers are the ranks that align particles: the leader if it is alone,
 * otherwise all the others. One thread makes all calls. A call that waits for long sleeps. Sizes
 * may pass 4 GB: an implementation splits transfers into bounded pieces. Transfers do not fail; a
 * broken connection ends the job. A rank that has failed still makes every collective call up to
 * the next agree(), so that none waits for ever. */
#ifndef FIRN_PARALLEL_TEAM_H
#define FIRN_PARALLEL_TEAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { FIRN_LEADER = 0, FIRN_ANY_RANK = -1, FIRN_DEFAULT_TIMEOUT_S = 120 };

/* So many floats, which some workers send and one gets the total of. */
typedef struct {
    size_t count; /* may be 0 */
    int root;
    const bool *senders; /* [rank], or NULL for all; the root never sends */
} firn_sum_part;

/* Many such parts. All workers describe them alike. */
typedef struct {
    int64_t count;
    size_t round_bytes; /* neighbours travel together up to this; see firn_sum_round_bytes */
    int thread_count;   /* of this rank, for adding */
    void *context;
    firn_sum_part (*describe)(void *context, int64_t part);
    /* On a sender. */
    void (*fill)(void *context, int64_t part, void *values);
    /* On the root, once or twice: the calls together bring the total. */
    void (*take)(void *context, int64_t part, const void *values);
} firn_sum_parts;

/* For parts of so many bytes in all. Enough rounds keep all stages of a transfer busy. */
static inline size_t firn_sum_round_bytes(size_t total_bytes, size_t piece_bytes)
{
    size_t wanted = total_bytes / 32 > (512 << 10) ? total_bytes / 32 : (512 << 10);
    return wanted < piece_bytes ? wanted : piece_bytes;
}

typedef struct {
    char *start;
    size_t bytes;
} firn_memory_span;

enum { FIRN_SUM_BUFFER_COUNT = 2 };

typedef struct firn_team firn_team;

/* An implementation's state starts with this. */
struct firn_team {
    int rank, size;
    const int *host; /* [rank]: the lowest rank on the same host */
    /* The MPI of the build and the one that was loaded, as in "Open MPI 4.1.4"; NULL without. */
    const char *built_with, *runs_with;
    double timeout_s;   /* after which a silent rank is given up */
    size_t piece_bytes; /* the most that moves at once */
    /* Where sum_parts has this rank fill and take, for a GPU to pin. Either may be empty. */
    firn_memory_span sum_buffers[FIRN_SUM_BUFFER_COUNT];

    /* Says what this rank does from now on, for the message about a rank that is lost. Copies the
     * text. */
    void (*enter)(firn_team *team, const char *stage);

    /* From now on only the calling thread's work counts as a sign of life, since a library has
     * left a thread behind that may spin for ever. */
    void (*discount_other_threads)(firn_team *team);

    /* Collective. FIRN_OK if every rank passes FIRN_OK. Otherwise every rank gets the status and
     * the message of the lowest rank that failed, a true failure going before FIRN_ABORTED. `stage`
     * names what the team has just done; ranks that name different ones are out of step, which ends
     * the job. */
    firn_status (*agree)(firn_team *team, const char *stage, firn_status status, firn_error *err);

    /* Collective. */
    void (*broadcast)(firn_team *team, int root, void *data, size_t bytes);

    /* Collective. Every rank gets the sums over all ranks, and all get the same bits. */
    void (*sum)(firn_team *team, double *values, size_t count);

    /* Collective over the workers. The worker of rank root gets the sums in place; the values of
     * the others are left unspecified. */
    void (*sum_to_worker)(firn_team *team, int root, float *values, size_t count);

    /* Collective over the workers, if there are several. */
    void (*sum_parts)(firn_team *team, const firn_sum_parts *parts);

    /* Collective. Zeroed, page-aligned memory that the ranks of each host map together. A host's
     * ranks name the same size; pages cost nothing until they are touched. NULL on every rank if
     * any host cannot share, and for a team of one. Each rank releases it with munmap, at any time.
     * A host that names 0 bytes gets one page. */
    void *(*share)(firn_team *team, size_t bytes);

    /* Collective. Brings a part of the root's shared memory to the other hosts, and returns once
     * every rank can read it. */
    void (*publish)(firn_team *team, int root, void *shared, size_t bytes);

    /* Between two ranks, which name the same size. Messages of one pair arrive in order. receive
     * takes a rank or FIRN_ANY_RANK, and returns the sender. A team of one never calls these. */
    void (*send)(firn_team *team, int to, const void *data, size_t bytes);
    int (*receive)(firn_team *team, int from, void *data, size_t bytes);
};

/* This process alone. */
firn_team firn_team_of_one(void);

/* What follows a word in FIRN_EXCHANGE, or NULL if it is not there. For tests: `messages` sends all
 * of a team's traffic through MPI, `hosts=N` takes the ranks for those of N hosts in every respect,
 * and `all` keeps slow workers from resting. */
const char *firn_team_test_word(const char *word);

/* Collective. Fails, giving both texts, unless every rank's equals the leader's in its first 255
 * bytes. `subject` completes "the ranks disagree on ...". */
FIRN_NODISCARD firn_status firn_team_check_same(firn_team *team, const char *subject,
                                                const char *text, firn_error *err);

static inline bool firn_team_leads(const firn_team *team)
{
    return team->rank == FIRN_LEADER;
}

static inline int firn_team_first_worker(const firn_team *team)
{
    return team->size > 1 ? 1 : 0;
}

static inline int firn_team_worker_count(const firn_team *team)
{
    return team->size - firn_team_first_worker(team);
}

/* This rank's number among the workers, from 0; negative on a leader that has followers. */
static inline int firn_team_worker(const firn_team *team)
{
    return team->rank - firn_team_first_worker(team);
}

static inline bool firn_team_works(const firn_team *team)
{
    return team->rank >= firn_team_first_worker(team);
}

#endif
