/* Where references and sums are, and the backend's operations on volumes. */
#ifndef FIRN_GPU_HANDLES_CUH
#define FIRN_GPU_HANDLES_CUH

#include "gpu/device.cuh"

namespace firn
{

/* Holds the reference, making it again if it gave way; that overwrites gpu.work. */
firn_status need_reference(Gpu &gpu, Reference &reference, firn_error *err);

/* Holds a volume to add to. A parked part stays on the host. */
firn_status need_sums(Gpu &gpu, Sums &sums, firn_error *err);

/* Holds the whole sums on the device. */
firn_status gather_sums(Gpu &gpu, Sums &sums, float4 **voxels, firn_error *err);

/* Adds the device's part to the host's, and leaves the device's buffer not ready. */
firn_status park_sums(Gpu &gpu, Sums &sums, firn_error *err);

/* Moves the content of a held buffer aside or, without room for that, to the host, and zeroes it.
 * That keeps a long single-precision sum from outgrowing its terms. */
firn_status restart_sums(Gpu &gpu, Sums &sums, firn_error *err);

/* Adds what was set aside to the buffer. */
void take_back_sums(Gpu &gpu, Sums &sums);

/* The operations of backend/backend.h and backend/maps.h. */
firn_status create_reference(Gpu &gpu, firn_reference **out, firn_error *err);
firn_status create_sums(Gpu &gpu, firn_sums **out, firn_error *err);
void clear_sums(Sums &sums);
firn_status begin_iteration(Gpu &gpu, int current_size, firn_error *err);
firn_status read_sums(Gpu &gpu, Sums &sums, size_t first, size_t count, firn_sum *voxels,
                      firn_error *err);
firn_status add_to_sums(Gpu &gpu, Sums &sums, size_t first, size_t count, const firn_sum *voxels,
                        firn_error *err);
firn_status complete_sums(Gpu &gpu, Sums &sums, const firn_matrix *operators, int operator_count,
                          firn_error *err);
firn_status add_copies(Gpu &gpu, Sums &sums, const firn_screw *screws, int screw_count,
                       firn_error *err);
firn_status join_sums(Gpu &gpu, Sums &sums, Sums &other, int shell, firn_error *err);
firn_status add_sums(Gpu &gpu, Sums &sums, Sums &other, firn_error *err);
firn_status correlate_sums(Gpu &gpu, Sums &sums, Sums &other, double *fsc, firn_error *err);
firn_status mean_weights(Gpu &gpu, Sums &sums, double *weights, firn_error *err);
firn_status set_reference(Gpu &gpu, Reference &reference, const float *map, double *power,
                          firn_error *err);
firn_status weigh_reference(Gpu &gpu, Reference &reference, const float *weights, double *power,
                            firn_error *err);
firn_status filter_reference(Gpu &gpu, Reference &reference, const firn_reference_filter *filter,
                             firn_error *err);
firn_status set_planar_reference(Gpu &gpu, Reference &reference, const firn_complex *section,
                                 firn_error *err);
firn_status filter_map(Gpu &gpu, const firn_map_filter *filter, float *map, firn_error *err);
firn_status filter_locally(Gpu &gpu, const firn_band_task *task, firn_error *err);
firn_status outline_map(Gpu &gpu, const firn_outline *outline, const float *map, float *mask,
                        firn_error *err);
firn_status correlate_maps(Gpu &gpu, const firn_fsc_task *task, double *fsc, firn_error *err);
firn_status analyse_map(Gpu &gpu, const float *map, const firn_padded_spectrum *spectrum,
                        firn_error *err);
firn_status synthesise_map(Gpu &gpu, const firn_padded_spectrum *spectrum,
                           const firn_map_filter *filter, float *map, firn_error *err);
firn_status reconstruct(Gpu &gpu, Sums &sums, const double *tau2, double gridding_weight,
                        const firn_map_filter *filter, float *map, double *completeness,
                        firn_error *err);

/* The backend's entry, in gpu/tilts. Handles stay held until the search is closed. */
firn_status open_tilts(firn_device *device, const firn_tilt_setup *setup, firn_tilt_search **out,
                       firn_error *err);

/* The most that a reconstruction, and a reference, takes of gpu.work. */
size_t transform_bytes(firn_volume_grid grid);
size_t reference_work_bytes(firn_volume_grid grid);

} // namespace firn

#endif
