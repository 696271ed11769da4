#include "report/views.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "geometry/symmetry.h"
#include "report/plot/ramp.h"

/* Particles are counted in cells of rot and tilt, so that the rest does not depend on their number.
 */
enum { CELL_DEG = 5, COLUMNS = 360 / CELL_DEG, ROWS = 180 / CELL_DEG, CELLS = ROWS * COLUMNS };
enum { HEIGHT = 48, WIDTH = 2 * HEIGHT, MOST_PARTICLES = 1 << 17 };

typedef struct {
    firn_vector cells[CELLS];
    float x[HEIGHT][WIDTH], y[HEIGHT][WIDTH], z[HEIGHT]; /* the pixels' directions */
    float radius[HEIGHT];                                /* of each row's circle */
    float sums[HEIGHT][WIDTH];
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
        s->cells[cell] =
            firn_viewing_direction((column + 0.5) * CELL_DEG - 180, (row + 0.5) * CELL_DEG);
    }
    for (int row = 0; row < HEIGHT; row++) {
        double angle = asin(1 - (2 * row + 1.0) / HEIGHT);
        double z = (2 * angle + sin(2 * angle)) / FIRN_PI, radius = sqrt(1 - z * z);
        s->z[row] = (float)z;
        s->radius[row] = (float)radius;
        for (int column = 0; column < WIDTH; column++) {
            float rot = (float)(FIRN_PI * ((2 * column + 1.0) / WIDTH - 1) / cos(angle));
            rot = fminf(fmaxf(rot, (float)-FIRN_PI), (float)FIRN_PI);
            s->x[row][column] = (float)radius * cosf(rot);
            s->y[row][column] = (float)radius * sinf(rot);
        }
    }
}

/* Spreads a count over the directions whose cosine with this one is above the edge. */
static void add_cap(sphere *s, firn_vector centre, float edge, float count)
{
    float x = (float)centre.x, y = (float)centre.y, radius = sqrtf(x * x + y * y);
    for (int row = 0; row < HEIGHT; row++) {
        float rest = (float)centre.z * s->z[row] - edge;
        if (radius * s->radius[row] + rest <= 0)
            continue;
        for (int column = 0; column < WIDTH; column++) {
            float weight = x * s->x[row][column] + y * s->y[row][column] + rest;
            s->sums[row][column] += count * (weight > 0 ? weight : 0);
        }
    }
}

/* Smooths over a cap that holds some eighty views, and is wider than usual steps of sampling.
 * False if there are no views. */
static bool paint(const float *counts, const firn_symmetry *symmetry, sphere *s)
{
    float total = 0;
    for (int cell = 0; cell < CELLS; cell++)
        total += counts[cell] * (float)symmetry->order;
    if (total == 0)
        return false;
    float edge = fminf(fmaxf(1 - 160 / total, 0.8f), cosf(14 * (float)FIRN_RAD_PER_DEG));
    memset(s->sums, 0, sizeof s->sums);
    for (int cell = 0; cell < CELLS; cell++)
        for (int g = 0; g < symmetry->order && counts[cell] > 0; g++)
            add_cap(s, firn_matrix_apply(&symmetry->operators[g], s->cells[cell]), edge,
                    counts[cell]);
    float even = total * (1 - edge) * (1 - edge) / 4;
    for (int row = 0; row < HEIGHT; row++)
        for (int column = 0; column < WIDTH; column++) {
            float shade = 0.5f + 0.5f * logf(s->sums[row][column] / even) / logf(FIRN_VIEWS_RANGE);
            uint32_t rgb = firn_ramp_rgb(FIRN_RAMP_DARK_LIGHT, shade);
            for (int c = 0; c < 3; c++)
                s->pixels[row][column][c] = (uint8_t)(rgb >> (16 - 8 * c));
        }
    return true;
}

static firn_status draw_counts(firn_job *job, const float *counts, const firn_symmetry *symmetry,
                               firn_error *err)
{
    sphere *s = NULL;
    FIRN_TRY(FIRN_ALLOCATE(s, 1, err));
    lay_out(s);
    firn_status status = FIRN_OK;
    for (int c = 0; c < job->class_count && status == FIRN_OK; c++)
        if (paint(counts + (ptrdiff_t)c * CELLS, symmetry, s))
            status = firn_picture_append(&(firn_picture){WIDTH, HEIGHT, 3, (uint8_t *)s->pixels},
                                         &job->pictures[c].views, err);
    free(s);
    return status;
}

firn_status firn_job_draw_views(firn_job *job,
                                firn_view (*view_of)(const void *source, int64_t particle),
                                const void *source, firn_error *err)
{
    if (job->kind == FIRN_JOB_CLASSES_2D || job->of_bodies || job->pictured_iteration == 0)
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

void firn_job_count_classes(firn_job *job,
                            firn_view (*view_of)(const void *source, int64_t particle),
                            const void *source, const char *particles_path)
{
    for (int64_t particle = 0; particle < job->particle_count; particle++) {
        int64_t class_index = view_of(source, particle).class_index;
        if (class_index >= 0 && class_index < job->class_count)
            job->pictures[class_index].particle_count++;
    }
    firn_text_printf(&job->particles_path, "%s", particles_path);
}
