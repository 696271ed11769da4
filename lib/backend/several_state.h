/* What the files behind backend/several.h share. */
#ifndef FIRN_BACKEND_SEVERAL_STATE_H
#define FIRN_BACKEND_SEVERAL_STATE_H

#include <pthread.h>

#include "backend/several.h"

typedef struct firn_several firn_several;
typedef struct firn_member firn_member;

typedef firn_status firn_member_task(firn_member *member, const void *context);

/* One of the devices. */
struct firn_member {
    firn_several *all;
    firn_device *device;
    double *power;       /* [shell]: where that of a reference goes unread */
    firn_sum *piece;     /* sums on their way to this device; made at first use */
    double done, busy_s; /* its recent particles, and the time for them */

    pthread_t thread;
    bool on_thread;
    firn_member_task *task;
    const void *context;
    firn_status status;
    firn_error err;
};

struct firn_several {
    firn_device device;
    firn_backend backend;
    int count;
    firn_member *members;
    firn_job_shape job;
    int current_size;
    bool *scattered; /* [slot]: devices other than the first hold some of its sums */
    int prior_length, residual_length; /* of one particle in the current search */
};

/* Runs the task for every member at once, and gives the first failure. A task reports to its
 * member's err. */
FIRN_NODISCARD firn_status firn_several_run(firn_several *self, firn_member_task *task,
                                            const void *context, firn_error *err);

/* The entries of firn_backend that divide particles. */
FIRN_NODISCARD firn_status firn_several_load_images(firn_device *device, const int64_t *ids,
                                                    int count, int box_px, firn_error *err);
FIRN_NODISCARD firn_status firn_several_expect(firn_device *device, const firn_batch *batch,
                                               firn_posterior *posteriors, float *residuals,
                                               firn_error *err);

#endif
