/* The batch operations that a CPU or a GPU offers to the refinement loop.
 *
 * A device holds padded references and volumes of sums, which the caller names by handles and may
 * make and free at any time outside a search. All lie on the grid of the current iteration. A GPU
 * that is short of memory moves sums to the host, and makes references again from their maps.
 *
 * Calls on a device come from one thread at a time, run in order, and are complete
 * when they return. Every pointer is a host pointer. Maps are box^3 floats, x fastest, centred on
 * voxel box / 2. Spectra have box / 2 + 1 shells. docs/architecture.md has the model. */
#ifndef FIRN_BACKEND_BACKEND_H
#define FIRN_BACKEND_BACKEND_H

#include "backend/search.h"
#include "io/images/source.h"
#include "volume/masking.h"
#include "volume/packing.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The job, as far as a device needs to know it to divide its memory. */
typedef struct {
    int box_px, padding;
    int class_count;                 /* the most that one search has */
    int reference_count, sums_count; /* that an iteration is sure to use; no limit on handles */
    int largest_size;                /* the largest current size that the job is sure to reach */
    int64_t particle_count;          /* ids run from 0 to this, exclusive */
    firn_image_source images;
    /* References are images, on planar grids. The caller then transforms and reconstructs them, and
     * of the operations on volumes uses only set_planar_reference, read_sums and add_to_sums. */
    bool is_2d;
} firn_job_shape;

/* The grid of references and sums at a current size. */
static inline firn_volume_grid firn_job_grid(const firn_job_shape *job, int current_size)
{
    return firn_volume_grid_in(job->is_2d ? 2 : 3, job->box_px, job->padding, current_size);
}

/* Work done since the last call of take_work, for the log. */
typedef enum {
    FIRN_STAGE_IMAGE_WAIT, /* bytes that were not on the device; time spent waiting for them */
    FIRN_STAGE_PREPARE,
    FIRN_STAGE_COARSE,
    FIRN_STAGE_FINE,
    FIRN_STAGE_BACKPROJECT,
    FIRN_STAGE_COUNT,
} firn_stage;

typedef struct {
    double seconds;
    double products;                         /* real multiply-adds of matrix products */
    double pixels_fetched, pixels_scattered; /* interpolated from, and spread into, a volume */
    double bytes;                            /* of images, scores, cached slices and 2D sums */
} firn_work;

/* Adds more, with its seconds times time_share. */
static inline void firn_work_add(firn_work *sum, firn_work more, double time_share)
{
    sum->seconds += more.seconds * time_share;
    sum->products += more.products;
    sum->pixels_fetched += more.pixels_fetched;
    sum->pixels_scattered += more.pixels_scattered;
    sum->bytes += more.bytes;
}

/* In bytes, with the job at some current size. */
typedef struct {
    double host;       /* volumes and work space in the host's memory */
    double least, all; /* on a GPU: working in pieces; with all volumes and work space at once */
    double available, peak; /* on a GPU: this device's share; the most that it has held so far */
} firn_memory;

/* What the devices of several processes need to find each other. */
typedef struct {
    char bytes[128];
} firn_link_name;

/* Sums straight between devices, each in a process of its own. All of them call open and the sums
 * together. root is an index; the values of the others stay as they are. Each call fails if the
 * others keep it waiting for patience_s, and a link that has failed can only be closed. */
typedef struct firn_device firn_device;
typedef struct {
    /* Fails, saying why, if this process can have no link. One name serves all devices, so the
     * others pass NULL. */
    firn_status (*name)(firn_device *device, firn_link_name *name, firn_error *err);
    firn_status (*open)(firn_device *device, const firn_link_name *name, int index, int count,
                        double patience_s, firn_error *err);
    /* For checking the link with up to 2^20 values. */
    firn_status (*sum_values)(firn_device *device, int root, float *values, size_t count,
                              double patience_s, firn_error *err);
    /* On the root, and where the sums hold anything, it follows a pack_sums of an empty piece. */
    firn_status (*reduce)(firn_device *device, int root, firn_sums *sums,
                          const firn_packed_ball *ball, double patience_s, firn_error *err);
    /* Also if it is not open. After a failure the device is of no more use. Closing the device
     * closes its link. */
    firn_status (*close)(firn_device *device, firn_error *err);
} firn_link;

typedef struct firn_backend firn_backend;
typedef struct firn_map_operations firn_map_operations; /* see backend/maps.h */
typedef struct firn_observer firn_observer;             /* see backend/observer.h */
typedef struct firn_observer_setup firn_observer_setup;
typedef struct firn_posed_images firn_posed_images; /* see backend/posed.h */
typedef struct firn_posed_setup firn_posed_setup;
typedef struct firn_tilt_search firn_tilt_search; /* see backend/tilts.h */
typedef struct firn_tilt_setup firn_tilt_setup;

/* Each backend's state starts with this. */
struct firn_device {
    const firn_backend *backend;
    /* What it does faster than the host, and the device that does it: itself, or one of its own. */
    const firn_map_operations *map_operations; /* may be NULL */
    firn_device *map_device;
    char description[160]; /* for the log */
    int batch_size;        /* particles a call at which it runs well; set by configure */
    bool off_host;         /* expect leaves the host's other threads free */
    int busy_threads;      /* of the host, that it keeps reading images between a search's calls */
};

struct firn_backend {
    void (*close)(firn_device *device);

    /* Once, before all else. Fails if the job cannot fit, with the bytes needed and available. */
    firn_status (*configure)(firn_device *device, const firn_job_shape *job, firn_error *err);

    /* Host memory that moves to and from the device fastest; NULL if there is none. Optional for
     * every argument. Release it before closing the device. */
    void *(*host_allocate)(firn_device *device, size_t bytes);
    void (*host_release)(firn_device *device, void *memory);

    /* Reads these images once, so that each is checked, and keeps what it has room for. */
    firn_status (*load_images)(firn_device *device, const int64_t *ids, int count, int box_px,
                               firn_error *err);

    /* A new reference is unset, and new sums are zero. Neither takes the memory of a volume before
     * its first use. Freeing accepts NULL, and closing the device frees the handles that are left.
     */
    firn_status (*create_reference)(firn_device *device, firn_reference **out, firn_error *err);
    firn_status (*create_sums)(firn_device *device, firn_sums **out, firn_error *err);
    void (*free_reference)(firn_device *device, firn_reference *reference);
    void (*free_sums)(firn_device *device, firn_sums *sums);

    /* Starts an iteration at a current size: unsets all references and zeroes all sums. Handles
     * keep their memory, so it pays to keep them from one iteration to the next. */
    firn_status (*begin_iteration)(firn_device *device, int current_size, firn_error *err);

    /* Makes the map's padded transform, and gives half its mean power by shell, zero beyond the
     * current size. The map stays valid and unchanged until the iteration's last search has
     * ended, so that a device short of memory can make the transform again. */
    firn_status (*set_reference)(firn_device *device, firn_reference *reference, const float *map,
                                 double *power, firn_error *err);

    /* Multiplies a map's reference, before any filter, by weights as in volume/weights_math.h, and
     * gives its power anew. They keep their address and content for the life of the device. */
    firn_status (*weigh_reference)(firn_device *device, firn_reference *reference,
                                   const float *weights, double *power, firn_error *err);

    /* Filters a reference that is set. The gains stay valid for as long as the map. */
    firn_status (*filter_reference)(firn_device *device, firn_reference *reference,
                                    const firn_reference_filter *filter, firn_error *err);

    /* Takes the section z = 0 of a padded transform, zero beyond the radius. It stays
     * valid like the map of set_reference. */
    firn_status (*set_planar_reference)(firn_device *device, firn_reference *reference,
                                        const firn_complex *section, firn_error *err);

    /* For each probe, the sum of match |P0 - P0'|^2 / (2 sigma^2) over the alignment pixels.
     * Outside a search only. */
    firn_status (*probe)(firn_device *device, const firn_imaging *imaging, const firn_probe *probes,
                         int count, double *separations, firn_error *err);

    /* The caller closes *out, which is NULL on failure, before it frees the references. */
    firn_status (*open_observer)(firn_device *device, const firn_observer_setup *setup,
                                 firn_observer **out, firn_error *err);

    /* The caller closes *out, which is NULL on failure, before it closes the device. */
    firn_status (*open_posed)(firn_device *device, const firn_posed_setup *setup,
                              firn_posed_images **out, firn_error *err);

    /* Stands in for the next three where particles are tilt stacks. The caller closes *out, which
     * is NULL on failure, before any other call. */
    firn_status (*open_tilts)(firn_device *device, const firn_tilt_setup *setup,
                              firn_tilt_search **out, firn_error *err);

    /* Borrows search, and all that it points to, until end_search. */
    firn_status (*begin_search)(firn_device *device, const firn_search *search, firn_error *err);

    /* Prepares the images, runs both passes and adds to the sums. A batch may have any size.
     * residuals gets [particle][shell]: up to plane->radius the sum of Gamma |X_t - P|^2 over the
     * plane's pixels, and beyond it the sum of |X|^2 over S(box), there, as in RELION, without the
     * group's correction. */
    firn_status (*expect)(firn_device *device, const firn_batch *batch, firn_posterior *posteriors,
                          float *residuals, firn_error *err);

    /* Completes the sums, and adds the search's sum of Gamma to direction_weights, which is
     * [class][direction]. */
    firn_status (*end_search)(firn_device *device, double *direction_weights, firn_error *err);

    void (*clear_sums)(firn_device *device, firn_sums *sums);

    /* Move a run of voxels between the device and the host. Every backend uses the layout of
     * firn_volume_index. */
    firn_status (*read_sums)(firn_device *device, firn_sums *sums, size_t first, size_t count,
                             firn_sum *voxels, firn_error *err);
    firn_status (*add_to_sums)(firn_device *device, firn_sums *sums, size_t first, size_t count,
                               const firn_sum *voxels, firn_error *err);

    /* False for sums that nothing has used since they were zeroed. */
    bool (*holds_sums)(firn_device *device, firn_sums *sums);

    /* The same moves for packed sums. values may also be an inbox; see open_inbox. Packing an empty
     * piece does all that can run short. */
    firn_status (*pack_sums)(firn_device *device, firn_sums *sums, const firn_ball_piece *piece,
                             float *values, firn_error *err);
    firn_status (*add_packed)(firn_device *device, firn_sums *sums, const firn_ball_piece *piece,
                              const float *values, firn_error *err);

    /* Adds other to sums. */
    firn_status (*add_sums)(firn_device *device, firn_sums *sums, firn_sums *other,
                            firn_error *err);

    /* Adds the Friedel mates on the plane x = 0, but for the origin. Then, for r <= radius, adds
     * the copies turned by each operator; the identity is not among the operators. The calls below
     * need completed sums. */
    firn_status (*complete_sums)(firn_device *device, firn_sums *sums, const firn_matrix *operators,
                                 int operator_count, firn_error *err);

    /* For r <= radius, adds for each screw the sums at turn (x, y, z), B multiplied by
     * exp(2 pi i z shift_z_px / (padding box)). The identity is not among the screws. */
    firn_status (*add_copies)(firn_device *device, firn_sums *sums, const firn_screw *screws,
                              int screw_count, firn_error *err);

    /* Replaces both sums by their mean where r <= padding * shell. */
    firn_status (*join_sums)(firn_device *device, firn_sums *sums, firn_sums *other, int shell,
                             firn_error *err);

    /* The FSC of the two sums' B / W on the unpadded grid: 1 in shell 0, 0 beyond the radius. */
    firn_status (*correlate_sums)(firn_device *device, firn_sums *sums, firn_sums *other,
                                  double *fsc, firn_error *err);

    /* The mean of W by shell over r < radius; 0 for a shell without such voxels. */
    firn_status (*mean_weights)(firn_device *device, firn_sums *sums, double *weights,
                                firn_error *err);

    /* Makes a map and leaves the sums as they are. tau2 is the prior variance by shell, times T,
     * or NULL for an unregularised map. completeness, if not NULL, gets each shell's share of
     * voxels with padding^3 tau2 W >= 1. filter may be NULL. B is divided by W or, if
     * gridding_weight is positive, compensated iteratively with that as Omega. */
    firn_status (*reconstruct)(firn_device *device, firn_sums *sums, const double *tau2,
                               double gridding_weight, const firn_map_filter *filter, float *map,
                               double *completeness, firn_error *err);

    /* Overwrites work, which has FIRN_STAGE_COUNT entries, and starts counting afresh. */
    void (*take_work)(firn_device *device, firn_work *work);

    firn_memory (*measure_memory)(firn_device *device, int current_size);

    /* The entries below may be NULL. */

    /* Makes the caller's memory as fast as that of host_allocate, if it can, and says whether it
     * did. Such memory is unpinned before it is freed or the device closed. */
    bool (*host_pin)(firn_device *device, void *memory, size_t bytes);
    void (*host_unpin)(firn_device *device, void *memory);

    const firn_link *link;

    /* For GPUs, outside a search. Frees memory for another program, and sets the bit of each GPU's
     * ordinal in *gpus. Nothing is lost, and the device takes the memory back as it needs it. */
    firn_status (*make_room)(firn_device *device, uint64_t *gpus, firn_error *err);

    /* Gives FIRN_PIECE_BYTES of this device's own memory, to which `sender`, another device of the
     * same backend, can pack sums. It lasts as long as the device. */
    firn_status (*open_inbox)(firn_device *device, firn_device *sender, float **inbox,
                              firn_error *err);

    /* After begin_iteration. The reference lies in the caller's memory for this iteration, where
     * set_reference, here or in another process, makes it. The memory is page-aligned, and a page
     * longer than the voxels. A GPU copies it from there at its first use. */
    void (*place_reference)(firn_device *device, firn_reference *reference, firn_complex *memory);
};

#ifdef __cplusplus
}
#endif

#endif
