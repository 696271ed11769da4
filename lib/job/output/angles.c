/* The _angdist.bild files: one coloured cylinder for each direction that particles took. */
#include "job/output/set.h"

#include <string.h>

#include "base/file.h"
#include "geometry/grid.h"
#include "geometry/healpix.h"
#include "methods/bodies/state.h"

typedef struct {
    double largest, mean, deviation;
} weight_summary;

static weight_summary summarise(const double *weights, int32_t count)
{
    weight_summary summary = {0};
    double sum = 0, squares = 0;
    for (int32_t d = 0; d < count; d++) {
        summary.largest = weights[d] > summary.largest ? weights[d] : summary.largest;
        sum += weights[d];
    }
    summary.mean = sum / count;
    for (int32_t d = 0; d < count; d++)
        squares += (weights[d] - summary.mean) * (weights[d] - summary.mean);
    summary.deviation = sqrt(squares / count);
    return summary;
}

/* From 0, a deviation below the mean, to 1, five above it. */
static double redness(double weight, const weight_summary *summary)
{
    /* Equal weights differ from their mean by rounding alone. */
    bool even = summary->deviation <= 1e-9 * summary->mean;
    double score = even ? 0 : (weight - summary->mean) / summary->deviation;
    return (fmin(fmax(score, -1), 5) + 1) / 6;
}

/* A space and the value in units of 1 / scale, a power of ten, without trailing zeros. A file may
 * have millions of numbers, and printf takes ten times as long. */
static char *put_number(char *end, double value, int64_t scale)
{
    int64_t units = (int64_t)(fmin(fabs(value), 1e12) * (double)scale + 0.5);
    *end++ = ' ';
    if (value < 0 && units > 0)
        *end++ = '-';

    char reversed[20];
    int length = 0;
    for (int64_t whole = units / scale; whole > 0 || length == 0; whole /= 10)
        reversed[length++] = (char)('0' + whole % 10);
    while (length > 0)
        *end++ = reversed[--length];

    int64_t rest = units % scale;
    if (rest > 0)
        *end++ = '.';
    for (; rest > 0; rest %= scale) {
        rest *= 10;
        *end++ = (char)('0' + rest / scale);
    }
    return end;
}

static void write_cylinder(firn_writer *writer, firn_vector direction, double half_box_angstrom,
                           double length_angstrom, double radius_angstrom, double red)
{
    enum { COLOUR_SCALE = 1000000, POSITION_SCALE = 1000, RADIUS_SCALE = 100000 };
    const double shortest_angstrom = 0.01;
    const double unit[3] = {direction.x, direction.y, direction.z};
    double steepest = fmax(fabs(unit[0]), fmax(fabs(unit[1]), fabs(unit[2])));
    if (length_angstrom * steepest <= shortest_angstrom)
        return;

    char lines[256];
    char *end = stpcpy(lines, ".color");
    end = put_number(end, red, COLOUR_SCALE);
    end = stpcpy(end, " 0");
    end = put_number(end, 1 - red, COLOUR_SCALE);
    end = stpcpy(end, "\n.cylinder");
    for (int tip = 0; tip < 2; tip++) {
        double distance_angstrom = half_box_angstrom + tip * length_angstrom;
        for (int axis = 0; axis < 3; axis++)
            end =
                put_number(end, half_box_angstrom + distance_angstrom * unit[axis], POSITION_SCALE);
    }
    end = put_number(end, radius_angstrom, RADIUS_SCALE);
    *end++ = '\n';
    firn_writer_write(writer, lines, end - lines);
}

/* A body's directions are relative ones. At rest they point away from what it turns against. */
static firn_matrix frame_of(const firn_model *model, int class_index)
{
    if (!firn_bodies_of(model))
        return firn_matrix_identity();
    firn_matrix back = firn_matrix_transpose(&firn_bodies_of(model)->items[class_index].axes);
    firn_matrix upright = firn_euler_to_matrix(FIRN_BODY_AT_REST.angles);
    return firn_matrix_product(&back, &upright);
}

firn_status firn_set_write_angles(const firn_output_set *set, int half, int class_index,
                                  const char *path, firn_error *err)
{
    const firn_model *model = set->model;
    int order = model->sampling.steps.healpix_order;
    int32_t count = model->direction_count;
    const double *weights = model->halves[half].direction_weight + (size_t)class_index * count;
    weight_summary summary = summarise(weights, count);
    double half_box_angstrom = model->shape.box_px * model->shape.pixel_angstrom / 2;
    double radius_angstrom = FIRN_PI * half_box_angstrom * firn_healpix_step_deg(order) / 720;

    firn_matrix frame = frame_of(model, class_index);
    firn_writer *writer = NULL;
    FIRN_TRY(firn_writer_open(path, &writer, err));
    for (int32_t d = 0; d < count; d++) {
        if (!(weights[d] > 0))
            continue;
        double length_angstrom = 0.3 * half_box_angstrom * weights[d] / summary.largest;
        write_cylinder(
            writer,
            firn_matrix_apply(&frame, firn_healpix_vector(order, model->direction_pixel[d])),
            half_box_angstrom, length_angstrom, radius_angstrom, redness(weights[d], &summary));
    }
    return firn_writer_commit(writer, err);
}
