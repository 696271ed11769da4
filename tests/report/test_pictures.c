/* What the pictures show, and where. */
#include "report/pictures/pictures.h"

#include "geometry/symmetry.h"
#include "report/plot/ramp.h"
#include "report/views.h"
#include "tests/geometry/random_views.h"
#include "tests/support/support.h"

#include <png.h>

typedef struct {
    int width, height;
    uint8_t (*rgb)[3];
} decoded;

static decoded decode(const firn_text *address)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const char *start = strchr(firn_text_string(address), ',');
    assert_that(start && strlen(start + 1) % 4 == 0);
    uint8_t *bytes = malloc(address->length);
    assert_that(bytes);
    size_t size = 0;
    uint32_t pending = 0, bits = 0;
    for (const char *c = start + 1; *c && *c != '='; c++) {
        pending = pending << 6 | (uint32_t)(strchr(digits, *c) - digits);
        bits += 6;
        if (bits >= 8)
            bytes[size++] = (uint8_t)(pending >> (bits -= 8));
    }
    png_image image = {.version = PNG_IMAGE_VERSION};
    assert_true(png_image_begin_read_from_memory(&image, bytes, size));
    image.format = PNG_FORMAT_RGB;
    decoded picture = {(int)image.width, (int)image.height,
                       calloc((size_t)image.width * image.height, 3)};
    assert_that(picture.rgb);
    assert_true(png_image_finish_read(&image, NULL, picture.rgb, 0, NULL));
    free(bytes);
    return picture;
}

/* At a place in a tile, from -1 to 1 to the right and upward. */
static const uint8_t *pixel_at(const decoded *strip, int tile, double right, double up)
{
    int side = strip->height, column = (int)(side * (1 + right) / 2);
    return strip->rgb[(int)(side * (1 - up) / 2) * strip->width + tile * side + column];
}

/* Balls of radius 0.17, in a box from -1 to 1. */
static float *balls(int box, int count, const double centres[][3])
{
    float *map = calloc((size_t)box * box * box, sizeof *map), *voxel = map;
    assert_that(map);
    for (int z = 0; z < box; z++)
        for (int y = 0; y < box; y++)
            for (int x = 0; x < box; x++, voxel++)
                for (int b = 0; b < count; b++) {
                    double dx = 2.0 * x / box - 1 - centres[b][0];
                    double dy = 2.0 * y / box - 1 - centres[b][1];
                    double dz = 2.0 * z / box - 1 - centres[b][2];
                    *voxel += firn_soft_step((float)sqrt(dx * dx + dy * dy + dz * dz), 0.1f, 0.14f);
                }
    return map;
}

static void assert_bright_only_at(const firn_text *address, int tile, double right, double up)
{
    decoded strip = decode(address);
    assert_int_equal(3 * strip.height, strip.width);
    assert_in_range(pixel_at(&strip, tile, right, up)[0], 80, 255);
    assert_int_equal(0, pixel_at(&strip, tile, -right, up)[0]);
    assert_int_equal(0, pixel_at(&strip, tile, right, -up)[0]);
    assert_int_equal(0, pixel_at(&strip, tile, up, right)[0]);
    free(strip.rgb);
}

/* Also for an odd box, and for one that has to be sampled. */
static void tiles_show_the_stated_axes(void **state)
{
    (void)state;
    const double centres[][3] = {{0.35, 0.7, 0}, {0.7, 0, -0.35}, {0, -0.35, 0.7}};
    const int cases[][2] = {{32, 1}, {33, 1}, {56, 30}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int box = cases[i][0];
        float *map = balls(box, 3, centres);
        firn_class_pictures pictures = {0};
        firn_error err;
        assert_ok(firn_draw_map(&(firn_map_window){map, box, box, cases[i][1]}, &pictures, &err),
                  &err);
        const firn_text *strips[] = {&pictures.slices, &pictures.projections, &pictures.surface};
        for (int s = 0; s < 3; s++) {
            assert_bright_only_at(strips[s], 0, 0.35, 0.7);
            assert_bright_only_at(strips[s], 1, 0.7, -0.35);
            assert_bright_only_at(strips[s], 2, -0.35, 0.7);
        }
        firn_class_pictures_release(&pictures);
        free(map);
    }
}

/* Seen from the wrong side, a surface would have the wrong hand. */
static void the_near_side_hides_the_far_one(void **state)
{
    (void)state;
    enum { BOX = 32 };
    const double centres[][3] = {{0.5, 0, 0},  {-0.5, 0, 0}, {0, 0.5, 0},
                                 {0, -0.5, 0}, {0, 0, 0.5},  {0, 0, -0.5}};
    float *map = balls(BOX, 6, centres);
    static float angstrom[BOX][BOX][BOX];
    for (int z = 0; z < BOX; z++)
        for (int y = 0; y < BOX; y++)
            for (int x = 0; x < BOX; x++)
                angstrom[z][y][x] = x - y + z > BOX / 2 ? 3 : 7;
    firn_local_pictures pictures = {0};
    firn_error err;
    assert_ok(firn_draw_local_resolution(&(firn_map_window){map, BOX, BOX, 1}, (float *)angstrom,
                                         NULL, &pictures, &err),
              &err);
    assert_close(pictures.best_angstrom, 3, 0);
    assert_close(pictures.worst_angstrom, 7, 0);
    assert_close(pictures.bin_percent[0], 50, 1e-9);
    decoded strip = decode(&pictures.surface);
    for (int tile = 0; tile < 3; tile++) {
        const uint8_t *near = pixel_at(&strip, tile, 0.03, 0.03);
        const uint8_t *left = pixel_at(&strip, tile, -0.47, 0.03);
        assert_true(near[2] > 2 * near[0]);
        assert_true(tile == 2 ? left[2] > 2 * left[0] : left[0] > 2 * left[2]);
    }
    free(strip.rgb);
    firn_local_pictures_release(&pictures);
    free(map);
}

static void flat_and_damaged_maps_are_drawn(void **state)
{
    (void)state;
    const float values[] = {0, 1, -1, NAN, INFINITY, 3e38f};
    float map[8 * 8 * 8];
    for (size_t v = 0; v < 2 * (sizeof values / sizeof *values); v++) {
        for (size_t i = 0; i < sizeof map / sizeof *map; i++)
            map[i] = v % 2 && i % 3 ? (float)i : values[v / 2];
        firn_class_pictures pictures = {0};
        firn_error err;
        int box = v < 2 ? 2 : 8;
        assert_ok(firn_draw_map(&(firn_map_window){map, box, box, 2}, &pictures, &err), &err);
        decoded strip = decode(&pictures.slices);
        assert_int_equal(box, strip.height);
        free(strip.rgb);
        firn_class_pictures_release(&pictures);
    }
}

/* ---- Views ---- */

enum { PARTICLES = 20000 };

/* A spiral that covers the sphere evenly, folded into the asymmetric unit. */
static firn_view even_view(const void *symmetry, int64_t particle)
{
    double tilt_deg = acos(1 - (2.0 * (double)particle + 1) / PARTICLES) / FIRN_RAD_PER_DEG;
    firn_matrix a = firn_euler_to_matrix((firn_euler){137.5078 * (double)particle, tilt_deg, 0});
    a = firn_symmetry_fold(symmetry, &a);
    firn_euler folded = firn_matrix_to_euler(&a);
    return (firn_view){folded.rot_deg, folded.tilt_deg, 0};
}

static firn_view one_view(const void *view, int64_t particle)
{
    return particle % 2 ? *(const firn_view *)view : (firn_view){0, 90, -1};
}

static decoded draw_views(const char *symmetry, firn_view (*view_of)(const void *, int64_t),
                          const void *source)
{
    firn_job job = {.kind = FIRN_JOB_CLASSES_3D, .class_count = 1, .particle_count = PARTICLES};
    firn_job_set_symmetry(&job, symmetry);
    firn_error err;
    assert_ok(firn_job_clear_pictures(&job, &err), &err);
    job.pictured_iteration = 1;
    assert_ok(firn_job_draw_views(&job, view_of, source, &err), &err);
    decoded picture = decode(&job.pictures[0].views);
    firn_job_release(&job);
    return picture;
}

/* Green rises all along the ramp. */
static int green_of(double ratio)
{
    double shade = 0.5 + 0.5 * log(ratio) / log(FIRN_VIEWS_RANGE);
    return (int)(firn_ramp_rgb(FIRN_RAMP_DARK_LIGHT, shade) >> 8 & 255);
}

static void even_views_look_even_in_any_symmetry(void **state)
{
    (void)state;
    const char *const names[] = {"C1", "D7", "O"};
    for (size_t n = 0; n < sizeof names / sizeof *names; n++) {
        firn_symmetry *symmetry = NULL;
        firn_error err;
        assert_ok(firn_symmetry_create(names[n], &symmetry, &err), &err);
        decoded picture = draw_views(names[n], even_view, symmetry);
        for (int i = 0; i < picture.width * picture.height; i++) /* cells of 5° blur the walls */
            assert_in_range(picture.rgb[i][1], green_of(0.9), green_of(1.1));
        free(picture.rgb);
        firn_symmetry_free(symmetry);
    }
}

static void a_preferred_view_lies_at_its_angles(void **state)
{
    (void)state;
    const firn_view spellings[] = {{90, 60, 0}, {-90, -60, 0}, {450, 420, 0}};
    for (size_t s = 0; s < sizeof spellings / sizeof *spellings; s++) {
        decoded picture = draw_views("C1", one_view, &spellings[s]);
        /* Mollweide's projection puts latitude 30° at 0.404 of the half height. */
        int row = (int)(picture.height * (1 - 0.404) / 2);
        int column = (int)(picture.width * (1 + 0.5 * 0.915) / 2);
        assert_int_equal(green_of(4), picture.rgb[row * picture.width + column][1]);
        assert_int_equal(green_of(0.25), picture.rgb[(row + 1) * picture.width - column][1]);
        assert_int_equal(green_of(0.25), picture.rgb[(picture.height + 1) * picture.width / 2][1]);
        free(picture.rgb);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_show_the_stated_axes),
        cmocka_unit_test(the_near_side_hides_the_far_one),
        cmocka_unit_test(flat_and_damaged_maps_are_drawn),
        cmocka_unit_test(even_views_look_even_in_any_symmetry),
        cmocka_unit_test(a_preferred_view_lies_at_its_angles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
