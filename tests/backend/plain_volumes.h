/* The operations on whole volumes as plain loops in double precision. Each does what
 * backend/backend.h says of the entry with its name. */
#ifndef FIRN_TESTS_BACKEND_PLAIN_VOLUMES_H
#define FIRN_TESTS_BACKEND_PLAIN_VOLUMES_H

#include "tests/backend/cube.h"

typedef struct {
    firn_volume_grid grid;
    cube data, weight; /* B and W */
} plain_sums;

plain_sums empty_sums(firn_volume_grid grid);
plain_sums sums_from_voxels(firn_volume_grid grid, const firn_sum *voxels);
plain_sums read_device_sums(firn_device *device, firn_sums *handle, firn_volume_grid grid);
void write_device_sums(firn_device *device, firn_sums *handle, plain_sums sums);
void check_sums(const char *what, plain_sums actual, plain_sums expected, double tolerance);

double plain_soft_step(double radius, double start, double width);

/* Blends the region where mask < 1 into its mean, weighted by 1 - mask. */
void plain_fade_into_mean(cube values, double radius_px, double edge_px);

cube plain_reference(firn_volume_grid grid, const float *map);
double *plain_power(firn_volume_grid grid, cube reference);
cube plain_filter_reference(cube reference, const firn_reference_filter *filter);
cube plain_filter(cube map, const firn_map_filter *filter);

plain_sums plain_complete(plain_sums sums, const firn_matrix *operators, int operator_count);
plain_sums plain_add_copies(plain_sums sums, const firn_screw *screws, int screw_count);
double *plain_correlate(plain_sums first, plain_sums second);
double *plain_mean_weights(plain_sums sums);
double *plain_completeness(plain_sums sums, const double *tau2);
cube plain_reconstruct(plain_sums sums, const double *tau2, double gridding_weight);

#endif
