#include "parallel/load_balance.h"

#include <math.h>

#include "base/alloc.h"

/* Shares of the fastest device's speed. */
#define CHIEF_SPEED 0.6
#define SLOW_SPEED 0.25

/* Guesses for one CPU thread beside a GPU, until it has been measured. */
#define THREAD_SPEED 5e-4
#define THREAD_SETUP_S 20e-9

/* The share of an iteration that may be lost in finding out what a slow worker can do. */
#define TRIAL_LOSS 0.025

/* A batch that is shorter than this is not worth splitting. */
#define SHORT_BATCH_S 0.05

firn_status firn_load_balance_form(const firn_post *posts, int count, int thread_count,
                                   firn_load_balance *balance, firn_error *err)
{
    *balance = (firn_load_balance){.count = count};
    FIRN_TRY(FIRN_ALLOCATE(balance->hands, count, err));
    bool has_gpus = false;
    for (int w = 0; posts && w < count; w++)
        has_gpus |= posts[w].gpu_count > 0;
    for (int w = 0; w < count; w++) {
        firn_hand *hand = &balance->hands[w];
        hand->post = posts ? posts[w] : (firn_post){.first_sharer = w};
        bool helps = has_gpus && hand->post.gpu_count == 0;
        hand->part = helps ? -1 : balance->part_count++;
        hand->speed = helps ? THREAD_SPEED * thread_count : fmax(hand->post.gpu_count, 1);
        hand->setup_s = helps ? THREAD_SETUP_S / thread_count : 0;
    }
    for (int w = 0; w < count; w++) {
        int sharers = 0;
        for (int other = 0; other < count; other++)
            sharers +=
                balance->hands[other].post.first_sharer == balance->hands[w].post.first_sharer;
        balance->hands[w].speed /= sharers;
    }
    firn_load_balance_plan(balance, 0);
    return FIRN_OK;
}

void firn_load_balance_release(firn_load_balance *balance)
{
    free(balance->hands);
    *balance = (firn_load_balance){0};
}

/* Of all workers on its GPU, for the first of them; 0 for the others. */
static double device_speed(const firn_load_balance *balance, int worker)
{
    double speed = 0;
    for (int w = worker; w < balance->count; w++)
        if (balance->hands[w].post.first_sharer == worker)
            speed += balance->hands[w].speed;
    return speed;
}

/* Sending its sums takes a slow worker about as long as making its references. */
static bool pays_its_way(const firn_load_balance *balance, const firn_hand *hand, double share)
{
    double saved_s = balance->expectation_s * (share + (hand->measured ? 0 : TRIAL_LOSS));
    return saved_s > 2 * hand->setup_s * balance->voxels;
}

void firn_load_balance_plan(firn_load_balance *balance, double voxels)
{
    double best = 0, total = 0;
    for (int w = 0; w < balance->count; w++) {
        best = fmax(best, device_speed(balance, w));
        total += balance->hands[w].speed;
    }
    balance->voxels = voxels;
    balance->chief_count = balance->working_count = 0;
    for (int w = 0; w < balance->count; w++) {
        firn_hand *hand = &balance->hands[w];
        double speed = device_speed(balance, w);
        hand->chief = speed >= CHIEF_SPEED * best ? balance->chief_count++ : -1;
        if (hand->post.first_sharer != w)
            hand->resting = balance->hands[hand->post.first_sharer].resting;
        else
            hand->resting = !balance->nobody_rests && speed < SLOW_SPEED * best &&
                            !pays_its_way(balance, hand, speed / total);
        hand->share = hand->speed / total;
        balance->working_count += !hand->resting;
    }
}

int firn_load_balance_owner(const firn_load_balance *balance, int class_index)
{
    int worker = 0;
    while (balance->hands[worker].chief != class_index % balance->chief_count)
        worker++;
    return worker;
}

static double rate_of(const firn_worker_report *report)
{
    return report->particle_count > 0 ? report->particle_count / fmax(report->busy_s, 1e-9) : 0;
}

/* Those who were measured share out the speed that they had between them. */
void firn_load_balance_review(firn_load_balance *balance, const firn_worker_report *reports,
                              double expectation_s)
{
    double rate_sum = 0, speed_sum = 0, fastest_rate = 0, fastest_setup_s = 0;
    for (int w = 0; w < balance->count; w++) {
        double rate = rate_of(&reports[w]);
        rate_sum += rate;
        speed_sum += rate > 0 ? balance->hands[w].speed : 0;
        if (rate > fastest_rate) {
            fastest_rate = rate;
            fastest_setup_s = reports[w].setup_s;
        }
    }
    balance->expectation_s = expectation_s;
    for (int w = 0; w < balance->count; w++) {
        firn_hand *hand = &balance->hands[w];
        hand->particle_total += (int64_t)reports[w].particle_count;
        if (reports[w].particle_count > 0) {
            hand->speed = speed_sum * rate_of(&reports[w]) / rate_sum;
            hand->particles_per_s = rate_of(&reports[w]);
            hand->measured = true;
        }
        if (!hand->resting)
            hand->setup_s =
                fmax(reports[w].setup_s - fastest_setup_s, 0) / fmax(balance->voxels, 1);
        else if (hand->part >= 0)
            hand->speed *= 1.25; /* it may have been slow only for a while */
    }
}

int firn_load_balance_batch(firn_claim claim)
{
    double least = ceil(claim.wanted / 64.0); /* fewer take as long: about one a thread */
    double grain = fmax(ceil(claim.wanted / 8.0), claim.particles_per_s * SHORT_BATCH_S);
    double count = fmin(claim.fair, claim.untried ? grain : fmax(claim.fair / 2, grain));
    if (count < least)
        return claim.dispensable ? 0 : (int)least;
    return (int)fmin(claim.dispensable ? floor(count) : ceil(count), claim.wanted);
}
