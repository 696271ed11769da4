#include "refine/crew.h"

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

firn_status firn_crew_form(const firn_post *posts, int count, int thread_count, firn_crew *crew,
                           firn_error *err)
{
    *crew = (firn_crew){.count = count};
    FIRN_TRY(FIRN_ALLOCATE(crew->hands, count, err));
    bool has_gpus = false;
    for (int w = 0; posts && w < count; w++)
        has_gpus |= posts[w].gpu_count > 0;
    for (int w = 0; w < count; w++) {
        firn_hand *hand = &crew->hands[w];
        hand->post = posts ? posts[w] : (firn_post){.first_sharer = w};
        bool helps = has_gpus && hand->post.gpu_count == 0;
        hand->part = helps ? -1 : crew->part_count++;
        hand->speed = helps ? THREAD_SPEED * thread_count : fmax(hand->post.gpu_count, 1);
        hand->setup_s = helps ? THREAD_SETUP_S / thread_count : 0;
    }
    for (int w = 0; w < count; w++) {
        int sharers = 0;
        for (int other = 0; other < count; other++)
            sharers += crew->hands[other].post.first_sharer == crew->hands[w].post.first_sharer;
        crew->hands[w].speed /= sharers;
    }
    firn_crew_plan(crew, 0);
    return FIRN_OK;
}

void firn_crew_release(firn_crew *crew)
{
    free(crew->hands);
    *crew = (firn_crew){0};
}

/* Of all workers on its GPU, for the first of them; 0 for the others. */
static double device_speed(const firn_crew *crew, int worker)
{
    double speed = 0;
    for (int w = worker; w < crew->count; w++)
        if (crew->hands[w].post.first_sharer == worker)
            speed += crew->hands[w].speed;
    return speed;
}

/* Sending its sums takes a slow worker about as long as making its references. */
static bool pays_its_way(const firn_crew *crew, const firn_hand *hand, double share)
{
    double saved_s = crew->expectation_s * (share + (hand->measured ? 0 : TRIAL_LOSS));
    return saved_s > 2 * hand->setup_s * crew->voxels;
}

void firn_crew_plan(firn_crew *crew, double voxels)
{
    double best = 0, total = 0;
    for (int w = 0; w < crew->count; w++) {
        best = fmax(best, device_speed(crew, w));
        total += crew->hands[w].speed;
    }
    crew->voxels = voxels;
    crew->chief_count = crew->working_count = 0;
    for (int w = 0; w < crew->count; w++) {
        firn_hand *hand = &crew->hands[w];
        double speed = device_speed(crew, w);
        hand->chief = speed >= CHIEF_SPEED * best ? crew->chief_count++ : -1;
        if (hand->post.first_sharer != w)
            hand->resting = crew->hands[hand->post.first_sharer].resting;
        else
            hand->resting = !crew->nobody_rests && speed < SLOW_SPEED * best &&
                            !pays_its_way(crew, hand, speed / total);
        hand->share = hand->speed / total;
        crew->working_count += !hand->resting;
    }
}

int firn_crew_owner(const firn_crew *crew, int class_index)
{
    int worker = 0;
    while (crew->hands[worker].chief != class_index % crew->chief_count)
        worker++;
    return worker;
}

static double rate_of(const firn_shift_report *report)
{
    return report->particle_count > 0 ? report->particle_count / fmax(report->busy_s, 1e-9) : 0;
}

/* Those who were measured share out the speed that they had between them. */
void firn_crew_review(firn_crew *crew, const firn_shift_report *reports, double expectation_s)
{
    double rate_sum = 0, speed_sum = 0, fastest_rate = 0, fastest_setup_s = 0;
    for (int w = 0; w < crew->count; w++) {
        double rate = rate_of(&reports[w]);
        rate_sum += rate;
        speed_sum += rate > 0 ? crew->hands[w].speed : 0;
        if (rate > fastest_rate) {
            fastest_rate = rate;
            fastest_setup_s = reports[w].setup_s;
        }
    }
    crew->expectation_s = expectation_s;
    for (int w = 0; w < crew->count; w++) {
        firn_hand *hand = &crew->hands[w];
        hand->particle_total += (int64_t)reports[w].particle_count;
        if (reports[w].particle_count > 0) {
            hand->speed = speed_sum * rate_of(&reports[w]) / rate_sum;
            hand->particles_per_s = rate_of(&reports[w]);
            hand->measured = true;
        }
        if (!hand->resting)
            hand->setup_s = fmax(reports[w].setup_s - fastest_setup_s, 0) / fmax(crew->voxels, 1);
        else if (hand->part >= 0)
            hand->speed *= 1.25; /* it may have been slow only for a while */
    }
}

int firn_crew_batch(firn_claim claim)
{
    double least = ceil(claim.wanted / 64.0); /* fewer take as long: about one a thread */
    double grain = fmax(ceil(claim.wanted / 8.0), claim.particles_per_s * SHORT_BATCH_S);
    double count = fmin(claim.fair, claim.untried ? grain : fmax(claim.fair / 2, grain));
    if (count < least)
        return claim.dispensable ? 0 : (int)least;
    return (int)fmin(claim.dispensable ? floor(count) : ceil(count), claim.wanted);
}
