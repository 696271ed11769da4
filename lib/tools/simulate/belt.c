/* Positions are in voxels from the centre. */
#include "tools/simulate/belt.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/random.h"
#include "tools/simulate/spectrum.h"
#include "tools/simulate/truth.h"

enum { MEAN_DRAWS = 200, FIRST_GRAIN_DRAW = 3 };

/* About those of dodecyl maltoside. */
#define HEAD_SHELL_ANGSTROM 8
#define GRAIN_ANGSTROM3 350
#define GRAIN_BFACTOR_ANGSTROM2 300
#define TAIL_CONTRAST (-0.25) /* of that of the heads */

/* Standard deviations between particles. */
#define STRETCH 0.08
#define SLOPE 0.08
#define SHIFT_ANGSTROM 3

#define BODY_RESOLUTION_ANGSTROM 20
#define BODY_LEVEL 0.2f /* of the blurred map's maximum */
#define MASK_BLUR_PX 2

static int64_t voxel_count(const firn_belt *belt)
{
    int64_t box = belt->simulation->box_px;
    return box * box * box;
}

/* Finds the body and the radius of its part in the membrane, and gives its mean density. */
static double measure_body(firn_belt *belt, const float *blurred)
{
    int box = belt->simulation->box_px, centre = box / 2;
    float highest = 0;
    for (int64_t i = 0; i < voxel_count(belt); i++)
        highest = fmaxf(highest, blurred[i]);
    double count = 0, sum = 0, embedded = 0, squares = 0;
    for (int64_t i = 0; i < voxel_count(belt); i++) {
        belt->body[i] = blurred[i] > BODY_LEVEL * highest;
        if (!belt->body[i])
            continue;
        count++;
        sum += blurred[i];
        int x = (int)(i % box) - centre, y = (int)(i / box % box) - centre;
        if (abs((int)(i / box / box) - centre) <= belt->half_thickness_px) {
            embedded++;
            squares += x * x + y * y;
        }
    }
    belt->radius_px = embedded > 0 ? sqrt(2 * squares / embedded) : 0; /* as of a cylinder */
    return embedded > 0 ? sum / count : 0;
}

static firn_status fit(firn_belt *belt, const float *blurred, firn_error *err)
{
    const firn_simulation *simulation = belt->simulation;
    double pixel = simulation->pixel_angstrom;
    FIRN_TRY(FIRN_ALLOCATE(belt->body, voxel_count(belt), err));
    belt->half_thickness_px = simulation->belt_angstrom / 2 / pixel;
    double density = measure_body(belt, blurred);
    double width_px = 2 * (belt->radius_px + belt->half_thickness_px);
    if (density <= 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--belt: the specimen has no density about the plane z = 0");
    if (width_px > 0.9 * simulation->box_px)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--belt: the belt is %.0f A wide, too much for a box of %.0f A; raise "
                         "--box or --angpix",
                         width_px * pixel, simulation->box_px * pixel);
    double block_px3 = width_px * width_px * 2 * belt->half_thickness_px;
    belt->try_count = (int)ceil(block_px3 / fmax(1, GRAIN_ANGSTROM3 / pow(pixel, 3)));
    belt->head_weight = simulation->belt_contrast * density * block_px3 / belt->try_count;
    firn_log_line(" Belt: diameter %.0f A", width_px * pixel);
    return FIRN_OK;
}

firn_status firn_belt_start(const firn_simulation *simulation, const firn_specimen *specimen,
                            firn_belt *belt, firn_error *err)
{
    *belt = (firn_belt){.simulation = simulation};
    float *blurred = NULL;
    firn_status status = firn_specimen_blur(specimen, 1, BODY_RESOLUTION_ANGSTROM, &blurred, err);
    if (status == FIRN_OK)
        status = fit(belt, blurred, err);
    free(blurred);
    return status;
}

/* ---- One particle's belt ---- */

typedef struct {
    firn_draw_key key;
    firn_matrix strain;
    firn_vector shift;
} belt_shape;

static belt_shape draw_shape(const firn_belt *belt, int64_t id)
{
    firn_draw_key key = firn_truth_key(belt->simulation, FIRN_OF_BELT, id);
    firn_complex oval = firn_random_normal_pair(key, 0), lean = firn_random_normal_pair(key, 1);
    firn_complex shift = firn_random_normal_pair(key, 2);
    double shift_px = SHIFT_ANGSTROM / belt->simulation->pixel_angstrom;
    return (belt_shape){key,
                        {{{1 + STRETCH * oval.re, STRETCH * oval.im, 0},
                          {STRETCH * oval.im, 1 - STRETCH * oval.re, 0},
                          {SLOPE * lean.re, SLOPE * lean.im, 1}}},
                        {shift_px * shift.re, shift_px * shift.im, 0}};
}

/* -1 outside the box. */
static int64_t nearest_voxel(const firn_belt *belt, firn_vector at)
{
    int box = belt->simulation->box_px, centre = box / 2;
    long x = lround(at.x) + centre, y = lround(at.y) + centre, z = lround(at.z) + centre;
    if (x < 0 || y < 0 || z < 0 || x >= box || y >= box || z >= box)
        return -1;
    return (z * box + y) * box + x;
}

/* The weight of a grain, which is 0 if its place is not in the belt. */
static double draw_grain(const firn_belt *belt, const belt_shape *shape, int index, firn_vector *at)
{
    philox4x32_ctr_t bits = firn_random_bits(shape->key, (uint32_t)(FIRST_GRAIN_DRAW + index));
    double half = belt->half_thickness_px, reach = belt->radius_px + half;
    firn_vector place = {reach * (bits.v[0] / 0x1p31 - 1), reach * (bits.v[1] / 0x1p31 - 1),
                         half * (bits.v[2] / 0x1p31 - 1)};
    double beyond = fmax(0, sqrt(place.x * place.x + place.y * place.y) - belt->radius_px);
    double depth = half - sqrt(beyond * beyond + place.z * place.z);
    place = firn_matrix_apply(&shape->strain, place);
    *at = (firn_vector){place.x + shape->shift.x, place.y + shape->shift.y, place.z};
    int64_t voxel = nearest_voxel(belt, *at);
    if (depth < 0 || voxel < 0 || belt->body[voxel])
        return 0;
    bool head = depth * belt->simulation->pixel_angstrom < HEAD_SHELL_ANGSTROM;
    return belt->head_weight * (head ? 1 : TAIL_CONTRAST);
}

void firn_belt_project(const firn_belt *belt, int64_t id, const firn_matrix *view, int stride,
                       float *image)
{
    int box = belt->simulation->box_px;
    belt_shape shape = draw_shape(belt, id);
    for (int i = 0; i < belt->try_count; i++) {
        firn_vector at;
        double weight = draw_grain(belt, &shape, i, &at);
        if (weight == 0)
            continue;
        at = firn_matrix_apply(view, at);
        for (int corner = 0; corner < 4; corner++) {
            int x = (int)floor(at.x) + corner % 2, y = (int)floor(at.y) + corner / 2;
            image[(y + 2 * box) % box * stride + (x + 2 * box) % box] +=
                (float)(weight * (1 - fabs(at.x - x)) * (1 - fabs(at.y - y)));
        }
    }
}

double firn_belt_form_factor(double s2_per_angstrom2)
{
    return exp(-GRAIN_BFACTOR_ANGSTROM2 * s2_per_angstrom2 / 4);
}

/* ---- Maps ---- */

void firn_belt_add_mean(const firn_belt *belt, float factor, float *map)
{
    for (int id = 0; id < MEAN_DRAWS; id++) {
        belt_shape shape = draw_shape(belt, id);
        for (int i = 0; i < belt->try_count; i++) {
            firn_vector at;
            double weight = draw_grain(belt, &shape, i, &at);
            if (weight != 0)
                map[nearest_voxel(belt, at)] += (float)(factor * weight / MEAN_DRAWS);
        }
    }
}

static double gaussian(double radius, double box_px)
{
    return exp(-2 * pow(FIRN_PI * MASK_BLUR_PX * radius / box_px, 2));
}

/* The mask is 1 where the blurred body exceeds a quarter, somewhat beyond its surface. */
firn_status firn_belt_mask_core(const firn_belt *belt, float **out, firn_error *err)
{
    int box = belt->simulation->box_px;
    FIRN_TRY(FIRN_ALLOCATE(*out, voxel_count(belt), err));
    float *mask = *out;
    for (int64_t i = 0; i < voxel_count(belt); i++)
        mask[i] = belt->body[i];
    FIRN_TRY(firn_map_filter_radially(mask, box, gaussian, box, err));
    for (int64_t i = 0; i < voxel_count(belt); i++)
        mask[i] = 1 - firn_soft_step(sqrtf(fmaxf(0, mask[i])), 0.05f, 0.45f);
    return FIRN_OK;
}
