#include "tools/reconstruct/displacement.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "io/image_file.h"
#include "io/stack.h"

enum { SAMPLE_SIZE = 25 };

/* Common noise gives nearly 1. Unrelated noise gives 0, give or take 2 / box. */
static const double least_correlation = 0.25;

static firn_status read_image(const char *text, const char *star_path, firn_mrc *image,
                              firn_error *err)
{
    firn_image_name name = firn_image_name_parse(text);
    char *stack = NULL, *path = NULL;
    bool beside_star = false;
    firn_image_file *file = NULL;
    firn_mrc_layout layout = {0};
    int64_t number = name.numbered ? name.number : 1;
    firn_status status = firn_format(&stack, err, "%.*s", (int)name.path_length, name.path);
    if (status == FIRN_OK)
        status = firn_locate_file(stack, star_path, &path, &beside_star, err);
    if (status == FIRN_OK)
        status = firn_image_file_open(path, &layout, &file, err);
    if (status == FIRN_OK && (number < 1 || number > layout.nz || layout.nx != layout.ny))
        status = FIRN_BAD_INPUT;
    image->nx = layout.nx;
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(image->values, (int64_t)layout.nx * layout.ny, err);
    if (status == FIRN_OK)
        status = firn_image_file_read(file, (int)number - 1, 1, image->values, err);
    firn_image_file_close(file);
    free(path);
    free(stack);
    return status;
}

/* Differences between neighbours hold the noise, and little of the particle. */
static double detail(const firn_mrc *image, int side, int x, int y)
{
    int box = image->nx, margin = box / 2 - side / 2;
    const float *pixel = image->values + (int64_t)(y + margin) * box + x + margin;
    return (double)pixel[0] - pixel[1] - pixel[box] + pixel[box + 1];
}

static double correlate_detail(const firn_mrc *first, const firn_mrc *second)
{
    int side = first->nx < second->nx ? first->nx : second->nx;
    double product = 0, first_power = 0, second_power = 0;
    for (int y = 0; y < side - 1; y++) {
        for (int x = 0; x < side - 1; x++) {
            double a = detail(first, side, x, y), b = detail(second, side, x, y);
            product += a * b;
            first_power += a * a;
            second_power += b * b;
        }
    }
    return first_power * second_power > 0 ? product / sqrt(first_power * second_power) : 1;
}

void firn_count_displaced_images(const firn_particles *particles, int *compared, int *displaced)
{
    const char *const *names = firn_table_texts(particles->table, "rlnImageName");
    const char *const *others = firn_table_texts(particles->table, "rlnImageOriginalName");
    *compared = *displaced = 0;
    for (int64_t id = 0; id < particles->count; id += 1 + particles->count / SAMPLE_SIZE) {
        firn_mrc image = {0}, other = {0};
        firn_error ignored;
        if (read_image(names[id], particles->path, &image, &ignored) == FIRN_OK &&
            read_image(others[id], particles->path, &other, &ignored) == FIRN_OK) {
            ++*compared;
            *displaced += correlate_detail(&image, &other) < least_correlation;
        }
        free(image.values);
        free(other.values);
    }
}
