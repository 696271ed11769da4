#include "report/views.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "geometry/symmetry.h"
#include "report/ramp.h"

/* Particles are counted in cells of rot and tilt, so that the rest does not depend on their number.
 */
enum { CELL_DEG = 5, COLUMNS = 360 / CELL_DEG, ROWS = 180 / CELL_DEG, CELLS = ROWS * COLUMNS };
enum { HEIGHT = 48, WIDTH = 2 * HEIGHT, MOST_PARTICLES = 1 << 17 };

typedef struct {
    float x[CELLS], y[CELLS], z[CELLS]; /* the cells' directions */
    float counts[CELLS];                /* of one class, with symmetry */
    float pixel_x[HEIGHT][WIDTH], pixel_y[HEIGHT][WIDTH], pixel_z[HEIGHT];
    uint8_t pixels[HEIGHT][WIDTH][3];
} sphere;

static int cell_of(double rot_deg, double tilt_deg)
{
    if (tilt_deg < 0 || tilt_deg > 180) {
        tilt_deg = firn_wrap_deg(tilt_deg);
        rot_deg += tilt_deg < 0 ? 180 : 0;
    }
    if (fabs(rot_deg) > 180)
        rot_deg = firn_wrap_deg(rot_deg);
    int row = (int)(fabs(tilt_deg) / CELL_DEG), column = (int)((rot_deg + 180) / CELL_DEG);
    return (row < ROWS ? row : ROWS - 1) * COLUMNS + column % COLUMNS;
}

static void lay_out(sphere *s)
{
    for (int cell = 0; cell < CELLS; cell++) {
        int row = cell / COLUMNS, column = cell % COLUMNS;
        firn_vector d =
            firn_viewing_direction((column + 0.5) * CELL_DEG - 180, (row + 0.5) * CELL_DEG);
        s->x[cell] = (float)d.x;
        s->y[cell] = (float)d.y;
        s->z[cell] = (float)d.z;
    }
    for (int row = 0; row < HEIGHT; row++) {
        double angle = asin(1 - (2 * row + 1.0) / HEIGHT);
        double z = (2 * angle + sin(2 * angle)) / FIRN_PI, radius = sqrt(1 - z * z);
        s->pixel_z[row] = (float)z;
        for (int column = 0; column < WIDTH; column++) {
            float rot = (float)(FIRN_PI * ((2 * column + 1.0) / WIDTH - 1) / cos(angle));
            rot = fminf(fmaxf(rot, (float)-FIRN_PI), (float)FIRN_PI);
            s->pixel_x[row][column] = (float)radius * cosf(rot);
            s->pixel_y[row][column] = (float)radius * sinf(rot);
        }
    }
}

/* Gives the sum of the new counts. */
static double apply_symmetry(const float *counts, const firn_symmetry *symmetry, sphere *s)
{
    double total = 0;
    memcpy(s->counts, counts, sizeof s->counts);
    for (int cell = 0; cell < CELLS; cell++) {
        total += counts[cell];
        for (int g = 1; g < symmetry->order && counts[cell] > 0; g++) {
            firn_vector d = firn_matrix_apply(&symmetry->operators[g],
                                              (firn_vector){s->x[cell], s->y[cell], s->z[cell]});
            double tilt_rad = atan2(hypot(d.x, d.y), d.z);
            s->counts[cell_of(atan2(d.y, d.x) / FIRN_RAD_PER_DEG, tilt_rad / FIRN_RAD_PER_DEG)] +=
                counts[cell];
        }
    }
    return total * symmetry->order;
}

/* Smooths over a cap that holds some eighty views, and is wider than usual steps of sampling. */
static void paint(sphere *s, double total)
{
    double radius_deg = fmax(14, acos(fmax(1 - 160 / total, 0.8)) / FIRN_RAD_PER_DEG);
    float edge = (float)cos(radius_deg * FIRN_RAD_PER_DEG);
    float even = (float)total * (1 - edge) * (1 - edge) / 4;
    for (int row = 0; row < HEIGHT; row++) {
        float z = s->pixel_z[row], sums[WIDTH] = {0};
        double tilt_deg = acosf(z) / FIRN_RAD_PER_DEG;
        int first = COLUMNS * (int)(fmax(tilt_deg - radius_deg, 0) / CELL_DEG + 0.5);
        int end = COLUMNS * (int)(fmin(tilt_deg + radius_deg, 180) / CELL_DEG + 0.5);
        for (int cell = first; cell < end; cell++) {
            float x = s->x[cell], y = s->y[cell], rest = z * s->z[cell] - edge;
            float count = s->counts[cell];
            for (int column = 0; count > 0 && column < WIDTH; column++) {
                float weight = x * s->pixel_x[row][column] + y * s->pixel_y[row][column] + rest;
                sums[column] += count * (weight > 0 ? weight : 0);
            }
        }
        for (int column = 0; column < WIDTH; column++) {
            float shade = 0.5f + 0.5f * logf(sums[column] / even) / logf(FIRN_VIEWS_RANGE);
            uint32_t rgb = firn_ramp_rgb(FIRN_RAMP_DARK_LIGHT, shade);
            for (int c = 0; c < 3; c++)
                s->pixels[row][column][c] = (uint8_t)(rgb >> (16 - 8 * c));
        }
    }
}

static firn_status draw_counts(firn_job *job, const float *counts, const firn_symmetry *symmetry,
                               firn_error *err)
{
    sphere *s = NULL;
    FIRN_TRY(FIRN_ALLOCATE(s, 1, err));
    lay_out(s);
    firn_status status = FIRN_OK;
    for (int c = 0; c < job->class_count && status == FIRN_OK; c++) {
        double total = apply_symmetry(counts + (ptrdiff_t)c * CELLS, symmetry, s);
        if (total == 0)
            continue;
        paint(s, total);
        status = firn_picture_append(&(firn_picture){WIDTH, HEIGHT, 3, (uint8_t *)s->pixels},
                                     &job->pictures[c].views, err);
    }
    free(s);
    return status;
}

firn_status firn_job_draw_views(firn_job *job,
                                firn_view (*view_of)(const void *source, int64_t particle),
                                const void *source, firn_error *err)
{
    if (job->kind == FIRN_JOB_CLASSES_2D || job->pictured_iteration == 0)
        return FIRN_OK;
    float *counts = NULL;
    FIRN_TRY(FIRN_ALLOCATE(counts, (int64_t)job->class_count * CELLS, err));
    /* An odd step does not favour one of two sets that alternate. */
    int64_t step = job->particle_count / MOST_PARTICLES | 1;
    for (int64_t particle = 0; particle < job->particle_count; particle += step) {
        firn_view view = view_of(source, particle);
        if (view.class_index >= 0 && view.class_index < job->class_count &&
            fabs(view.rot_deg) + fabs(view.tilt_deg) < 1e6)
            counts[view.class_index * CELLS + cell_of(view.rot_deg, view.tilt_deg)]++;
    }
    /* RELION knows groups that firn does not, whose views are shown as they are. */
    firn_symmetry *symmetry = NULL;
    firn_status status = firn_symmetry_create(job->symmetry.text, &symmetry, err);
    if (status == FIRN_BAD_INPUT)
        status = firn_symmetry_create("C1", &symmetry, err);
    if (status == FIRN_OK)
        status = draw_counts(job, counts, symmetry, err);
    firn_symmetry_free(symmetry);
    free(counts);
    return status;
}
