/* Classes that the host makes from sums that the device gives up: the averages of a 2D
 * classification, and whatever takes a gradient step.
 *
 * Images are worked on side by side, each thread with its own scratch space. Maps share one scratch
 * space, and each takes all threads. */
#ifndef FIRN_METHODS_HOST_CLASSES_H
#define FIRN_METHODS_HOST_CLASSES_H

#include "engine/iteration.h"
#include "volume/padded.h"

/* The arrays fit the grid. */
typedef struct {
    firn_volume_grid grid;
    firn_padded *padded;
    firn_complex *coefficients;
    firn_sum *sums[2]; /* [set] */
    double *prior;     /* [shell] */
    int class_index;   /* of its last task, as are the status and the message */
    firn_status status;
    firn_error err;
} firn_class_scratch;

/* Starts as {0}, and is released also after a failure. */
typedef struct {
    int count;
    firn_class_scratch *scratch;
} firn_host_classes;

void firn_host_classes_release(firn_host_classes *host);

/* One class on its way through a thread. A failure leaves its message in scratch->err. */
typedef struct {
    void *context;
    firn_engine *engine;
    firn_iteration *step;
    int class_index;
    firn_class_scratch *scratch;
} firn_class_task;

typedef firn_status firn_class_work(const firn_class_task *task);

typedef enum {
    FIRN_SEARCHED_CLASSES,
    FIRN_OWN_CLASSES, /* those that this rank makes; each task gets its symmetrised sums */
} firn_class_choice;

/* Does the work for each of those classes, on any thread. `task` lacks the class and the scratch.
 */
FIRN_NODISCARD firn_status firn_host_classes_run(firn_host_classes *host, firn_class_choice choice,
                                                 firn_class_work *work, firn_class_task task,
                                                 firn_error *err);

/* The device's set_planar_reference, taking turns with the other tasks. */
FIRN_NODISCARD firn_status firn_host_class_set_reference(const firn_class_task *task,
                                                         const firn_complex *section);

/* Sets the class's spectra from the sums of the first set, and leaves its prior in the scratch. */
FIRN_NODISCARD firn_status firn_host_class_spectra(const firn_class_task *task);

#endif
