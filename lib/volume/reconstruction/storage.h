/* The memory of one reference, and of one volume of sums, for searches on the host.
 *
 * Both lie as firn_volume_index says, 64-byte aligned. Start from {0}. largest_size is a current
 * size that the object will reach later, or 0: pages cost nothing until they are touched, and those
 * that have been touched then serve all later iterations. */
#ifndef FIRN_VOLUME_RECONSTRUCTION_STORAGE_H
#define FIRN_VOLUME_RECONSTRUCTION_STORAGE_H

#include "volume/padded.h"

/* So many bytes after the last voxel may be read. */
enum { FIRN_VOLUME_SLACK_BYTES = 256 };

typedef struct {
    firn_volume_grid grid;
    firn_complex *voxels; /* in the buffer, or in memory that the caller has pointed it to */
    firn_buffer buffer;
} firn_host_reference;

/* Gives the reference that grid, and room of its own with any content. */
FIRN_NODISCARD firn_status firn_host_reference_reserve(firn_host_reference *reference,
                                                       firn_volume_grid grid, int largest_size,
                                                       firn_error *err);

void firn_host_reference_release(firn_host_reference *reference); /* leaves it empty and usable */

/* The padded transform of a map, or on a planar grid of an image, ready for slices. Unless power is
 * NULL, it gets firn_padded_power. */
FIRN_NODISCARD firn_status firn_host_reference_make(firn_host_reference *reference,
                                                    firn_padded *padded, const float *map,
                                                    double *power, firn_error *err);

/* On a planar grid, from the section z = 0. */
void firn_host_reference_set_section(firn_host_reference *reference, const firn_complex *section);

/* Sums should be flushed after about this many particles. */
enum { FIRN_PARTICLES_PER_FLUSH = 1 << 15 };

typedef struct {
    firn_volume_grid grid;
    /* What back-projection adds to. Each pixel goes in once, on the side x >= 0. The member
     * `unused` may be left with any finite value. */
    firn_sum *voxels;
    firn_buffer buffer, flushed;
    bool has_flushed;
} firn_host_sums;

/* Gives the sums that grid, and zeroes them. */
FIRN_NODISCARD firn_status firn_host_sums_reset(firn_host_sums *sums, firn_volume_grid grid,
                                                int largest_size, firn_error *err);

void firn_host_sums_release(firn_host_sums *sums); /* leaves them empty and usable */

/* Moves the voxels into a second level and zeroes them, so that later terms are not rounded away
 * against a large total. */
FIRN_NODISCARD firn_status firn_host_sums_flush(firn_host_sums *sums, firn_error *err);

/* Brings both levels together in the voxels, and gives those. Call it before reading them. */
firn_sum *firn_host_sums_gather(firn_host_sums *sums);

/* Adds other sums of the same grid. */
void firn_host_sums_add(firn_host_sums *sums, firn_host_sums *other);

#endif
