/* Lengths are in boxes. */
#include "tools/simulate/junk.h"

#include <string.h>

enum { MOST_CRYSTALS = 4, FRAGMENT_COUNT = 40 };

/* Adds the projection of a uniform ball, in a periodic image. */
static void add_ball(int box_px, firn_complex centre, double radius, float *image)
{
    for (int i = 0; i < box_px * box_px; i++) {
        int row = i / box_px;
        double x = remainder((double)(i % box_px) / box_px - centre.re, 1);
        double y = remainder((double)row / box_px - centre.im, 1);
        image[i] += (float)sqrt(fmax(0, radius * radius - x * x - y * y));
    }
}

/* Balls of a radius up to twice the least, at normal distances from the centre. */
static void add_balls(int box_px, firn_draw_key key, int count, double least_radius, float scatter,
                      float *image)
{
    for (uint32_t i = 0; i < (uint32_t)count; i++) {
        firn_complex at = firn_random_normal_pair(key, 8 + 2 * i);
        double radius = least_radius * (1 + firn_random_uniform(key, 9 + 2 * i));
        add_ball(box_px, (firn_complex){scatter * at.re, scatter * at.im},
                 fmax(radius, 1.0 / box_px), image);
    }
}

/* A film that covers one side of a line, and fades before the box ends. */
static void add_edge(int box_px, firn_draw_key key, float *image)
{
    firn_complex normal = firn_phasor(2 * FIRN_PI * firn_random_uniform(key, 3));
    float distance = 0.3f * ((float)firn_random_uniform(key, 4) - 0.5f);
    for (int i = 0; i < box_px * box_px; i++) {
        float x = (float)firn_frequency(i % box_px, box_px) / (float)box_px;
        float y = (float)firn_frequency(i / box_px, box_px) / (float)box_px;
        image[i] = firn_soft_step(x * normal.re + y * normal.im, distance, 0.04f) *
                   firn_soft_step(fmaxf(fabsf(x), fabsf(y)), 0.35f, 0.15f);
    }
}

double firn_junk_draw(const firn_simulation *simulation, int64_t id, float *image)
{
    int box_px = simulation->box_px;
    firn_draw_key key = firn_truth_key(simulation, FIRN_OF_JUNK, id);
    memset(image, 0, (size_t)box_px * (size_t)box_px * sizeof *image);
    double kind = 3 * firn_random_uniform(key, 0), strength = firn_random_uniform(key, 1);
    if (kind < 1) {
        add_balls(box_px, key, FRAGMENT_COUNT, 0.025, 0.13f, image);
        return 0.5 * pow(3, strength);
    }
    if (kind < 2)
        add_balls(box_px, key, 1 + (int)(MOST_CRYSTALS * firn_random_uniform(key, 2)), 0.08, 0.1f,
                  image);
    else
        add_edge(box_px, key, image);
    return pow(5, strength);
}
