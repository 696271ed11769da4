#include "tools/flex/analysis.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/pipeline.h"
#include "methods/linear.h"
#include "volume/map_file.h"
#include "volume/rotate.h"

enum { ANGLE_COUNT = 3 };

/* ---- Weights ---- */

void firn_flex_move_section(const float *map, int box_px, const firn_matrix *turn,
                            firn_vector centre_px, firn_vector shift_px, int section, float *moved)
{
    firn_vector c = centre_px;
    firn_matrix back = firn_matrix_transpose(turn);
    firn_vector from = firn_matrix_apply(
        &back, (firn_vector){c.x + shift_px.x, c.y + shift_px.y, c.z + shift_px.z});
    firn_map_symmetrise_section(map, box_px, &back, 1,
                                (firn_vector){c.x - from.x, c.y - from.y, c.z - from.z}, section,
                                moved);
}

static double change_of(const float *map, int box_px, const firn_matrix *turn, firn_vector shift_px,
                        float *moved)
{
    int64_t area = (int64_t)box_px * box_px;
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int z = 0; z < box_px; z++) {
        firn_flex_move_section(map, box_px, turn, (firn_vector){0, 0, 0}, shift_px, z, moved);
        for (int64_t i = z * area; i < (z + 1) * area; i++)
            sum += (double)(moved[i] - map[i]) * (moved[i] - map[i]);
    }
    return sqrt(sum);
}

static firn_status weigh_body(firn_flex_analysis *self, int b, float *centred, float *moved,
                              firn_error *err)
{
    static const firn_euler steps[ANGLE_COUNT + 1] = {
        {1, 90, 0}, {0, 91, 0}, {0, 90, 1}, {0, 90, 0}};
    const firn_body *body = &self->bodies.items[b];
    double *weights = self->weights + (ptrdiff_t)b * FIRN_BODY_COORDINATES;
    firn_body_reference(&self->bodies, b, b, self->maps[b], NULL, centred);
    for (int i = 0; i <= ANGLE_COUNT; i++) {
        firn_matrix turn = firn_body_turn(body, steps[i]);
        weights[i] = change_of(centred, self->bodies.grid.box_px, &turn,
                               (firn_vector){i == ANGLE_COUNT, 0, 0}, moved);
        if (!(weights[i] > 0))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "the map of body %d is empty within its mask '%s'", b + 1,
                             body->mask_path);
    }
    weights[ANGLE_COUNT + 1] = weights[ANGLE_COUNT + 2] = weights[ANGLE_COUNT];
    return firn_pipeline_check_stop(err);
}

static firn_status find_weights(firn_flex_analysis *self, firn_error *err)
{
    int64_t voxels = firn_map_value_count(self->bodies.grid.box_px, false);
    float *scratch = NULL;
    FIRN_TRY(FIRN_TAKE(&self->pool, self->weights, self->width, err));
    firn_status status = FIRN_ALLOCATE(scratch, 2 * voxels, err);
    for (int b = 0; b < self->bodies.count && status == FIRN_OK; b++)
        status = weigh_body(self, b, scratch, scratch + voxels, err);
    free(scratch);
    return status;
}

/* ---- Components ---- */

static void make_row(const firn_flex_analysis *self, int64_t id, double *row)
{
    double pixel_angstrom = self->bodies.grid.pixel_angstrom;
    for (int b = 0, at = 0; b < self->bodies.count; b++) {
        const firn_particle_pose *own = &self->poses[b * self->count + id];
        firn_matrix orientation =
            firn_body_orientation(&self->bodies.items[b], &self->consensus[id], own);
        firn_matrix back = firn_matrix_transpose(&orientation);
        firn_vector moved =
            firn_matrix_apply(&back, (firn_vector){-own->origin_x_angstrom / pixel_angstrom,
                                                   -own->origin_y_angstrom / pixel_angstrom, 0});
        const double plain[FIRN_BODY_COORDINATES] = {firn_wrap_deg(own->angles.rot_deg),
                                                     own->angles.tilt_deg,
                                                     firn_wrap_deg(own->angles.psi_deg),
                                                     moved.x,
                                                     moved.y,
                                                     moved.z};
        for (int i = 0; i < FIRN_BODY_COORDINATES; i++, at++)
            row[at] = self->weights[at] * plain[i];
    }
}

/* Takes the mean out of the rows, and fills the lower triangle of their products. */
static void sum_products(firn_flex_analysis *self, double *rows, double *products)
{
    int64_t width = self->width;
    for (int64_t i = 0; i < self->count * width; i++)
        self->mean[i % width] += rows[i] / (double)self->count;
    for (double *row = rows; row < rows + self->count * width; row += width) {
        for (int i = 0; i < width; i++) {
            row[i] -= self->mean[i];
            for (int j = 0; j <= i; j++)
                products[i * width + j] += row[i] * row[j];
        }
    }
}

/* So that the same poses always give the same signs. */
static void make_largest_positive(double *vector, int width)
{
    double largest = 0;
    for (int i = 0; i < width; i++)
        largest = fabs(vector[i]) > fabs(largest) ? vector[i] : largest;
    for (int i = 0; i < width && largest < 0; i++)
        vector[i] = -vector[i];
}

firn_status firn_flex_find_components(firn_flex_analysis *self, firn_error *err)
{
    int64_t width = self->width, count = self->count;
    double *rows = NULL, *products = NULL, total = 0;
    FIRN_TRY(find_weights(self, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, rows, count * width, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, products, width * width, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, self->mean, width, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, self->vectors, width * width, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, self->shares, width, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, self->scores, width * count, err));
#pragma omp parallel for
    for (int64_t id = 0; id < count; id++)
        make_row(self, id, rows + id * width);
    sum_products(self, rows, products);
    firn_diagonalise_in_place(self->width, products, self->shares, self->vectors);

    for (int k = 0; k < width; k++)
        total += self->shares[k] = fmax(self->shares[k], 0);
    if (!(sqrt(total / (double)count) > 1e-6 * self->weights[0]))
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "the bodies have the same poses in all particles of '%s'; give the files of "
            "a later iteration",
            self->settings->data_path);
    for (int k = 0; k < width; k++) {
        double *vector = self->vectors + k * width;
        self->shares[k] /= total;
        make_largest_positive(vector, self->width);
        for (int64_t id = 0; id < count; id++)
            for (int i = 0; i < width; i++)
                self->scores[k * count + id] += rows[id * width + i] * vector[i];
    }
    return FIRN_OK;
}
