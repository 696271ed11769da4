#include "methods/variability/observations.h"

#include <assert.h>
#include <string.h>

#include "engine/particle.h"
#include "io/particles/tilt_stacks.h"

enum { STACKS_AT_ONCE = 2048, AXES = 3 };

/* The images of some stacks. */
typedef struct {
    firn_pool pool;
    int *first; /* [stack], and their number */
    firn_posed_particle *images;
    firn_matrix *projections;
} image_list;

static void describe_stack(const firn_dataset *data, const firn_assignment *pose, int64_t id,
                           firn_posed_particle *images, firn_matrix *projections)
{
    const firn_particles *particles = data->particles;
    const firn_geometry *geometry = firn_particle_geometry(particles, id);
    firn_matrix orientation = firn_euler_to_matrix(firn_assignment_angles(pose));
    firn_vector origin = {pose->origin_x_angstrom, pose->origin_y_angstrom,
                          pose->origin_z_angstrom};
    int centre = geometry->box_px / 2;
    for (int k = 0; k < firn_observation_count(particles, id); k++) {
        firn_observation seen = firn_particle_observation(particles, id, k, origin);
        firn_matrix whole = firn_matrix_product(&seen.projection, &orientation);
        firn_vector shift = firn_matrix_apply(&seen.projection, origin);
        float dose = data->ctf_mode.enabled ? seen.dose_per_angstrom2 : 0;
        seen.ctf.bfactor_angstrom2 += dose * fmaxf(seen.bfactor_per_dose, 0);
        projections[k] = seen.projection;
        images[k] =
            (firn_posed_particle){.id = particles->tilts->first[id] + k,
                                  .group = particles->optics_group[id],
                                  .intensity = 1,
                                  .axes = firn_slice_axes_of(&whole),
                                  .centre = {(float)(centre - shift.x / geometry->pixel_angstrom),
                                             (float)(centre - shift.y / geometry->pixel_angstrom)},
                                  .ctf = seen.ctf,
                                  .is_tilt = data->ctf_mode.enabled,
                                  .dose = seen.bfactor_per_dose > 0 ? 0 : dose};
    }
}

static firn_status list_images(const firn_dataset *data, const firn_assignment *poses,
                               const firn_posed_particle *stacks, int count, image_list *list,
                               firn_error *err)
{
    FIRN_TRY(FIRN_TAKE(&list->pool, list->first, count + 1, err));
    for (int i = 0; i < count; i++)
        list->first[i + 1] = list->first[i] + firn_observation_count(data->particles, stacks[i].id);
    FIRN_TRY(FIRN_TAKE(&list->pool, list->images, list->first[count], err));
    FIRN_TRY(FIRN_TAKE(&list->pool, list->projections, list->first[count], err));
#pragma omp parallel for
    for (int i = 0; i < count; i++)
        describe_stack(data, &poses[stacks[i].id], stacks[i].id, list->images + list->first[i],
                       list->projections + list->first[i]);
    return FIRN_OK;
}

/* ---- Products ---- */

/* With the shift along z after the other terms. */
typedef double product_matrix[FIRN_MOST_TERMS + 1][FIRN_MOST_TERMS + 1];

/* Takes a row of products with an image's terms to those with the stack's. */
static void to_stack_frame(const firn_matrix *projection, int term_count, double *row)
{
    double turns[AXES], shifts[AXES];
    for (int i = 0; i < AXES; i++) {
        turns[i] = shifts[i] = 0;
        for (int a = 0; a < AXES; a++)
            turns[i] += projection->m[a][i] * row[FIRN_TERM_TURN + a];
        for (int a = 0; a < 2; a++)
            shifts[i] += projection->m[a][i] * row[FIRN_TERM_SHIFT + a];
    }
    memcpy(row + FIRN_TERM_TURN, turns, sizeof turns);
    memcpy(row + FIRN_TERM_SHIFT, shifts, 2 * sizeof *shifts);
    row[term_count] = shifts[2];
}

static void add_image(const firn_posed_terms *terms, const firn_matrix *projection,
                      const float *products, product_matrix sum)
{
    int count = firn_term_count(terms), wide = count + (terms->mean != NULL);
    assert(!terms->mean || count >= FIRN_TERMS_WITH_MEAN);
    product_matrix rows;
    for (int s = 0; s < count; s++) {
        for (int t = 0; t < count; t++)
            rows[s][t] = products[s > t ? firn_triangle_index(s, t) : firn_triangle_index(t, s)];
        if (terms->mean)
            to_stack_frame(projection, count, rows[s]);
    }
    for (int t = 0; t < wide; t++) {
        double column[FIRN_MOST_TERMS + 1];
        for (int s = 0; s < count; s++)
            column[s] = rows[s][t];
        if (terms->mean)
            to_stack_frame(projection, count, column);
        for (int s = 0; s < wide; s++)
            sum[t][s] += column[s];
    }
}

static void sum_stack(const firn_posed_terms *terms, const image_list *list, int stack,
                      const float *of_images, float *products)
{
    int z = firn_term_count(terms);
    product_matrix sum = {0};
    for (int64_t k = list->first[stack]; k < list->first[stack + 1]; k++)
        add_image(terms, &list->projections[k], of_images + k * firn_product_count(terms), sum);
    /* Where the images fix only two shifts, this must not take out a third direction. */
    double spread = terms->mean ? sum[FIRN_TERM_SHIFT][FIRN_TERM_SHIFT] +
                                      sum[FIRN_TERM_SHIFT + 1][FIRN_TERM_SHIFT + 1]
                                : 0;
    double power = sum[z][z] + 1e-3 * spread;
    for (int s = 0; s < z; s++)
        for (int t = 0; t <= s; t++)
            *products++ = (float)(sum[s][t] - (power > 0 ? sum[s][z] * sum[t][z] / power : 0));
}

firn_status firn_observations_multiply(firn_posed_images *images, const firn_dataset *data,
                                       const firn_assignment *poses, const firn_posed_terms *terms,
                                       const firn_posed_particle *stacks, int count,
                                       float *products, firn_error *err)
{
    int64_t length = firn_product_count(terms);
    firn_status status = FIRN_OK;
    for (int first = 0; status == FIRN_OK && first < count; first += STACKS_AT_ONCE) {
        int own = (int)firn_least(STACKS_AT_ONCE, count - first);
        image_list list = {0};
        float *of_images = NULL;
        status = list_images(data, poses, stacks + first, own, &list, err);
        if (status == FIRN_OK)
            status = FIRN_TAKE(&list.pool, of_images, list.first[own] * length, err);
        if (status == FIRN_OK)
            status = images->operations->multiply(images, terms, list.images, list.first[own],
                                                  of_images, err);
#pragma omp parallel for
        for (int i = 0; i < (status == FIRN_OK ? own : 0); i++)
            sum_stack(terms, &list, i, of_images, products + (first + i) * length);
        firn_pool_release(&list.pool);
    }
    return status;
}

/* ---- Insertion ---- */

static void to_image_frame(const firn_matrix *projection, float *coefficients)
{
    float *turn = coefficients + FIRN_TERM_TURN, *shift = coefficients + FIRN_TERM_SHIFT;
    firn_vector t = firn_matrix_apply(projection, (firn_vector){turn[0], turn[1], turn[2]});
    firn_vector s = firn_matrix_apply(projection, (firn_vector){shift[0], shift[1], 0});
    memcpy(turn, (float[]){(float)t.x, (float)t.y, (float)t.z}, AXES * sizeof *turn);
    memcpy(shift, (float[]){(float)s.x, (float)s.y}, 2 * sizeof *shift);
}

static firn_status insert_list(firn_posed_images *images, const firn_posed_terms *terms,
                               image_list *list, int count, firn_posed_insertion insertion,
                               firn_error *err)
{
    int64_t term_count = firn_term_count(terms), target_count = insertion.target_count;
    float *coefficients = NULL;
    firn_target_share *shares = NULL;
    FIRN_TRY(FIRN_TAKE(&list->pool, coefficients, list->first[count] * term_count, err));
    FIRN_TRY(FIRN_TAKE(&list->pool, shares, list->first[count] * target_count, err));
#pragma omp parallel for
    for (int i = 0; i < count; i++) {
        for (int64_t k = list->first[i]; k < list->first[i + 1]; k++) {
            memcpy(coefficients + k * term_count, insertion.coefficients + i * term_count,
                   (size_t)term_count * sizeof *coefficients);
            if (terms->mean)
                to_image_frame(&list->projections[k], coefficients + k * term_count);
            for (int t = 0; t < target_count; t++)
                shares[k * target_count + t] = insertion.shares[i * target_count + t];
        }
    }
    insertion.coefficients = coefficients;
    insertion.shares = shares;
    return images->operations->insert(images, terms, list->images, list->first[count], &insertion,
                                      err);
}

firn_status firn_observations_insert(firn_posed_images *images, const firn_dataset *data,
                                     const firn_assignment *poses, const firn_posed_terms *terms,
                                     const firn_posed_particle *stacks, int count,
                                     const firn_posed_insertion *insertion, firn_error *err)
{
    image_list list = {0};
    firn_status status = list_images(data, poses, stacks, count, &list, err);
    if (status == FIRN_OK)
        status = insert_list(images, terms, &list, count, *insertion, err);
    firn_pool_release(&list.pool);
    return status;
}
