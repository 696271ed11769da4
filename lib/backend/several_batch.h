/* The devices behind backend/several.h: their threads, and the division of particles among them. */
#ifndef FIRN_BACKEND_SEVERAL_BATCH_H
#define FIRN_BACKEND_SEVERAL_BATCH_H

#include <pthread.h>

#include "backend/backend.h"
#include "base/buffer.h"

typedef struct firn_several firn_several;
typedef struct firn_subdevice firn_subdevice;

typedef firn_status firn_subdevice_task(firn_subdevice *member, const void *context);

/* One of the devices. */
struct firn_subdevice {
    firn_several *all;
    int index;
    firn_device *device;
    double *power;       /* [shell]: where that of a reference goes unread */
    float *inbox;        /* packed sums from the next device */
    double done, busy_s; /* its recent particles, and the time for them */
    double room;         /* particles of the current batch that it can still take */

    /* The current search, with this device's own handles. */
    firn_search search;
    firn_reference **references; /* the classes', then those that are subtracted */
    firn_sums **sums;

    pthread_t thread;
    bool on_thread;
    firn_subdevice_task *task;
    const void *context;
    firn_pool pool; /* is released when the task ends */
    firn_status status;
    firn_error err;
};

struct firn_several {
    firn_device device;
    int count;
    firn_subdevice *members;
    firn_job_shape job;
    int current_size;
    struct firn_several_handle *handles; /* a list */
    int prior_length, residual_length;   /* of one particle in the current search */
};

/* Runs the task for every member at once, and gives the first failure. A task reports to its
 * member's err. */
FIRN_NODISCARD firn_status firn_several_run(firn_several *self, firn_subdevice_task *task,
                                            const void *context, firn_error *err);

/* The member that an image goes to unless their speeds differ. */
int firn_several_home(const firn_several *self, int64_t id);

/* Gives the member a copy of the search with its own handles. */
const firn_search *firn_several_share_search(firn_subdevice *member, const firn_search *search);

/* The entries of firn_backend that divide particles. */
FIRN_NODISCARD firn_status firn_several_open_tilts(firn_device *device,
                                                   const firn_tilt_setup *setup,
                                                   firn_tilt_search **out, firn_error *err);
FIRN_NODISCARD firn_status firn_several_open_posed(firn_device *device,
                                                   const firn_posed_setup *setup,
                                                   firn_posed_images **out, firn_error *err);
FIRN_NODISCARD firn_status firn_several_load_images(firn_device *device, const int64_t *ids,
                                                    int count, int box_px, firn_error *err);
FIRN_NODISCARD firn_status firn_several_expect(firn_device *device, const firn_batch *batch,
                                               firn_posterior *posteriors, float *residuals,
                                               firn_error *err);

#endif
