#include "volume/alignment/motion.h"

#include "base/alloc.h"
#include "base/pipeline.h"
#include "volume/alignment/splines.h"
#include "volume/cube.h"

firn_map_motion firn_map_motion_inverse(const firn_map_motion *motion)
{
    firn_matrix back = firn_matrix_transpose(&motion->matrix);
    firn_vector shift = firn_matrix_apply(&back, motion->shift_angstrom);
    return (firn_map_motion){back, {-shift.x, -shift.y, -shift.z}};
}

firn_matrix firn_matrix_mirrored(const firn_matrix *a)
{
    firn_matrix mirror = {{{-1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    return firn_matrix_product(a, &mirror);
}

float firn_map_solvent_level(const float *map, int box_px)
{
    int64_t box = box_px;
    double sum = 0;
    for (int64_t u = 0; u < box; u++)
        for (int64_t v = 0; v < box; v++)
            sum += (double)map[u * box + v] + map[u * box * box + v] + map[(u * box + v) * box];
    return (float)(sum / (double)(3 * box * box));
}

firn_status firn_map_rescale(const float *values, int dimensions, int old_box_px, int new_box_px,
                             float *out, firn_error *err)
{
    firn_fourier *from = NULL, *to = NULL;
    firn_status status = firn_fourier_create(old_box_px, dimensions, &from, err);
    if (status == FIRN_OK)
        status = firn_fourier_create(new_box_px, dimensions, &to, err);
    if (status == FIRN_OK)
        firn_fourier_rescale(from, to, values, out);
    firn_fourier_free(from);
    firn_fourier_free(to);
    return status;
}

firn_status firn_map_shrink(const float *map, firn_map_grid from, firn_map_grid to, float **out,
                            firn_error *err)
{
    double side_angstrom = from.box_px * from.pixel_angstrom;
    int box = 2 * (int)ceil(side_angstrom / to.pixel_angstrom / 2 - 1e-6);
    float level = firn_map_solvent_level(map, from.box_px), *cropped = NULL;
    *out = NULL;
    firn_status status = FIRN_OK;
    /* Cropping an odd box would move its centre. */
    if (box < from.box_px && from.box_px % 2 == 0) {
        FIRN_TRY(FIRN_ALLOCATE(cropped, firn_cube(box), err));
        status = firn_map_rescale(map, 3, from.box_px, box, cropped, err);
        from = (firn_map_grid){box, side_angstrom / box};
    }
    if (status == FIRN_OK)
        status = firn_map_resample(cropped ? cropped : map, from, to, out, err);
    free(cropped);
    bool pads = to.box_px * to.pixel_angstrom > side_angstrom * (1 + 1e-6);
    for (int64_t i = 0; status == FIRN_OK && pads && i < firn_cube(to.box_px); i++)
        (*out)[i] = (*out)[i] == 0 ? level : (*out)[i];
    return status;
}

typedef struct {
    float *coefficients, level;
    firn_map_grid from, to;
    firn_map_motion back;
} mover;

enum { TILE = 16 };

/* A tile of the new map reads a compact part of the old, which stays in the cache. */
static void move_tile(const mover *m, int first_x, int first_y, int first_z, float *out)
{
    int old = m->from.box_px, box = m->to.box_px, middle = box / 2, old_middle = old / 2;
    double scale = m->to.pixel_angstrom / m->from.pixel_angstrom;
    const firn_matrix *a = &m->back.matrix;
    const double shift[3] = {m->back.shift_angstrom.x, m->back.shift_angstrom.y,
                             m->back.shift_angstrom.z};
    for (int row = 0; row < TILE * TILE; row++) {
        int y = first_y + row % TILE, z = first_z + row / TILE;
        if (y >= box || z >= box)
            continue;
        double start[3];
        for (int i = 0; i < 3; i++)
            start[i] = scale * (a->m[i][1] * (y - middle) + a->m[i][2] * (z - middle)) +
                       shift[i] / m->from.pixel_angstrom + old_middle;
        for (int x = first_x; x < first_x + TILE && x < box; x++) {
            float position[3];
            bool inside = true;
            for (int i = 0; i < 3; i++) {
                position[i] = (float)(start[i] + scale * a->m[i][0] * (x - middle));
                inside &= position[i] >= -0.5f && position[i] <= (float)old - 0.5f;
            }
            out[((int64_t)z * box + y) * box + x] =
                inside ? firn_splines_at(m->coefficients, old, position) : m->level;
        }
    }
}

firn_status firn_map_move(const float *map, firn_map_grid from, const firn_map_motion *motion,
                          firn_map_grid to, float **out, firn_error *err)
{
    mover m = {NULL, firn_map_solvent_level(map, from.box_px), from, to,
               firn_map_motion_inverse(motion)};
    /* Detail that the new grid cannot hold must go first. */
    double side_angstrom = from.box_px * from.pixel_angstrom;
    int needed = 2 * (int)ceil(side_angstrom / to.pixel_angstrom / 2 - 1e-6);
    if (needed < from.box_px)
        m.from = (firn_map_grid){needed, side_angstrom / needed};
    m.from.box_px = (int)firn_most(m.from.box_px, 4);
    *out = NULL;
    FIRN_TRY(firn_map_shrink(map, from, m.from, &m.coefficients, err));
    firn_splines_fit(m.from.box_px, m.coefficients);

    firn_status status = FIRN_ALLOCATE(*out, firn_cube(to.box_px), err);
    int tiles = (to.box_px + TILE - 1) / TILE;
    for (int z = 0; status == FIRN_OK && z < to.box_px; z += TILE) {
#pragma omp parallel for schedule(dynamic)
        for (int tile = 0; tile < tiles * tiles; tile++)
            move_tile(&m, tile % tiles * TILE, tile / tiles * TILE, z, *out);
        status = firn_pipeline_check_stop(err);
    }
    free(m.coefficients);
    if (status != FIRN_OK) {
        free(*out);
        *out = NULL;
    }
    return status;
}
