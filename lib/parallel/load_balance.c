#include "parallel/load_balance.h"

#include <math.h>

#include "base/alloc.h"

/* Shares of the fastest device's speed. */
#define OWNER_SPEED 0.6
#define SLOW_SPEED 0.25

/* Guesses for one CPU thread beside a GPU, until it has been measured. */
#define THREAD_SPEED 5e-4
#define THREAD_SETUP_S 20e-9

/* The share of an iteration that may be lost in finding out what a slow worker can do. */
#define TRIAL_LOSS 0.025

/* The share of a search by which one half set may outlast the other without getting help. */
#define HALVES_APART 0.04

/* A batch that is shorter than this is not worth splitting. */
#define SHORT_BATCH_S 0.05

firn_status firn_load_balance_form(const firn_worker_placement *placements, int count,
                                   int thread_count, firn_load_balance *balance, firn_error *err)
{
    *balance = (firn_load_balance){.count = count};
    FIRN_TRY(FIRN_ALLOCATE(balance->workers, count, err));
    bool has_gpus = false;
    for (int w = 0; placements && w < count; w++)
        has_gpus |= placements[w].gpu_count > 0;
    for (int w = 0; w < count; w++) {
        firn_worker_load *load = &balance->workers[w];
        load->placement = placements ? placements[w] : (firn_worker_placement){.first_sharer = w};
        bool helps = has_gpus && load->placement.gpu_count == 0;
        load->part = helps ? -1 : balance->part_count++;
        load->speed = helps ? THREAD_SPEED * thread_count : fmax(load->placement.gpu_count, 1);
        load->setup_s = helps ? THREAD_SETUP_S / thread_count : 0;
    }
    for (int w = 0; w < count; w++) {
        int sharers = 0;
        for (int other = 0; other < count; other++)
            sharers += balance->workers[other].placement.first_sharer ==
                       balance->workers[w].placement.first_sharer;
        balance->workers[w].speed /= sharers;
    }
    firn_load_balance_plan(balance, 0);
    return FIRN_OK;
}

void firn_load_balance_release(firn_load_balance *balance)
{
    free(balance->workers);
    *balance = (firn_load_balance){0};
}

/* Of all workers on its GPU, for the first of them; 0 for the others. */
static double device_speed(const firn_load_balance *balance, int worker)
{
    double speed = 0;
    for (int w = worker; w < balance->count; w++)
        if (balance->workers[w].placement.first_sharer == worker)
            speed += balance->workers[w].speed;
    return speed;
}

/* Sending its sums takes a slow worker about as long as making its references. */
static bool pays_its_way(const firn_load_balance *balance, const firn_worker_load *load,
                         double share)
{
    double saved_s = balance->expectation_s * (share + (load->measured ? 0 : TRIAL_LOSS));
    return saved_s > 2 * load->setup_s * balance->voxels;
}

void firn_load_balance_plan(firn_load_balance *balance, double voxels)
{
    double best = 0, total = 0;
    for (int w = 0; w < balance->count; w++) {
        best = fmax(best, device_speed(balance, w));
        total += balance->workers[w].speed;
    }
    balance->voxels = voxels;
    balance->owner_count = balance->working_count = 0;
    for (int w = 0; w < balance->count; w++) {
        firn_worker_load *load = &balance->workers[w];
        double speed = device_speed(balance, w);
        load->owner_index = speed >= OWNER_SPEED * best ? balance->owner_count++ : -1;
        if (load->placement.first_sharer != w)
            load->resting = balance->workers[load->placement.first_sharer].resting;
        else
            load->resting = !balance->nobody_rests && speed < SLOW_SPEED * best &&
                            !pays_its_way(balance, load, speed / total);
        load->share = load->speed / total;
        balance->working_count += !load->resting;
    }
}

int firn_load_balance_owner(const firn_load_balance *balance, int class_index)
{
    int worker = 0;
    while (balance->workers[worker].owner_index != class_index % balance->owner_count)
        worker++;
    return worker;
}

int firn_load_balance_second_owner(const firn_load_balance *balance)
{
    for (int w = 0; w < balance->count; w++) {
        const firn_worker_load *load = &balance->workers[w];
        if (2 * load->part >= balance->part_count &&
            balance->workers[load->placement.first_sharer].owner_index >= 0)
            return w;
    }
    return firn_load_balance_owner(balance, 0);
}

double firn_worker_rate(const firn_worker_report *report)
{
    return report->particle_count > 0 ? report->particle_count / fmax(report->busy_s, 1e-9) : 0;
}

/* Those who were measured share out the speed that they had between them. */
void firn_load_balance_review(firn_load_balance *balance, const firn_worker_report *reports,
                              double expectation_s)
{
    double rate_sum = 0, speed_sum = 0, fastest_rate = 0, fastest_setup_s = 0;
    for (int w = 0; w < balance->count; w++) {
        double rate = firn_worker_rate(&reports[w]);
        rate_sum += rate;
        speed_sum += rate > 0 ? balance->workers[w].speed : 0;
        if (rate > fastest_rate) {
            fastest_rate = rate;
            fastest_setup_s = reports[w].setup_s;
        }
    }
    balance->expectation_s = expectation_s;
    for (int w = 0; w < balance->count; w++) {
        firn_worker_load *load = &balance->workers[w];
        load->particle_total += (int64_t)reports[w].particle_count;
        if (reports[w].particle_count > 0) {
            load->speed = speed_sum * firn_worker_rate(&reports[w]) / rate_sum;
            load->particles_per_s = firn_worker_rate(&reports[w]);
            load->measured = true;
        }
        if (!load->resting)
            load->setup_s =
                fmax(reports[w].setup_s - fastest_setup_s, 0) / fmax(balance->voxels, 1);
        else if (load->part >= 0)
            load->speed *= 1.25; /* it may have been slow only for a while */
    }
}

int firn_load_balance_batch(firn_batch_request request)
{
    double least = ceil(request.wanted / 64.0); /* fewer take as long: about one a thread */
    double grain = fmax(ceil(request.wanted / 8.0), request.particles_per_s * SHORT_BATCH_S);
    double count = fmin(request.fair, request.untried ? grain : fmax(request.fair / 2, grain));
    if (count < least)
        return request.dispensable ? 0 : (int)least;
    return (int)fmin(request.dispensable ? floor(count) : ceil(count), request.wanted);
}

bool firn_load_balance_helps_other_half(double left_s, double elapsed_s)
{
    return left_s > fmax(SHORT_BATCH_S, HALVES_APART * elapsed_s);
}
