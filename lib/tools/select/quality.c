#include "tools/select/quality.h"

#include <math.h>

/* Less clutter than the first two makes a class no better. A class with the third is mostly noise,
 * whatever the others are like. */
static const double clean_average = 0.055, clean_map = 0.04, hopeless = 0.3;

/* 1 up to `free`, and a half at `half`. */
static double tolerance(double value, double free, double half)
{
    return value > free ? exp2(-pow((value - free) / (half - free), 2)) : 1;
}

static bool is_candidate(const firn_class_quality *c)
{
    return c->particle_count > 0 && !c->marked_junk && c->looks.mass > 0;
}

typedef double figure_of(const firn_class_quality *c);

static double clutter_of(const firn_class_quality *c)
{
    return c->looks.clutter;
}

static double mass_of(const firn_class_quality *c)
{
    return c->looks.mass;
}

static double contrast_of(const firn_class_quality *c)
{
    return c->looks.contrast;
}

static double length_of(const firn_class_quality *c)
{
    return c->looks.length;
}

static double resolution_of(const firn_class_quality *c)
{
    return c->resolution_angstrom;
}

/* The figure below which that share of the particles lie. Each counts by the square of its class's
 * score so far. NAN if none counts. */
static double typical(const firn_class_quality *classes, int count, figure_of *figure, double share)
{
    double found = NAN;
    for (const firn_class_quality *c = classes; c < classes + count; c++) {
        double below = 0, total = 0;
        for (const firn_class_quality *other = classes; other < classes + count; other++) {
            double weight = (double)other->particle_count * other->score * other->score;
            total += weight;
            below += figure(other) <= figure(c) ? weight : 0;
        }
        if (total > 0 && below >= share * total)
            found = fmin(found, figure(c));
    }
    return found;
}

/* The weakness is a factor that costs more than all before it, and more than a tenth. */
static void apply(firn_class_quality *c, double factor, const char *weakness)
{
    if (factor < fmin(c->score, 0.9))
        c->weakness = weakness;
    c->score *= factor;
}

void firn_classes_score(firn_class_quality *classes, int count, int dimensions)
{
    firn_class_quality *end = classes + count;
    for (firn_class_quality *c = classes; c < end; c++) {
        c->score = is_candidate(c) ? tolerance(c->looks.clutter, hopeless / 2, hopeless) : 0;
        c->weakness = c->particle_count == 0 ? "empty"
                      : c->marked_junk       ? "marked as junk by the job"
                      : c->score < 0.9       ? "no clear body"
                                             : "";
    }
    double clean = fmax(typical(classes, count, clutter_of, 0.15),
                        dimensions == 2 ? clean_average : clean_map);
    for (firn_class_quality *c = classes; c < end; c++)
        apply(c, tolerance(log(c->looks.clutter / clean), 0, log(1.8)), "cluttered background");

    /* A view along a long axis is dense too, but has the usual mass. */
    double mass = typical(classes, count, mass_of, 0.5);
    double contrast = typical(classes, count, contrast_of, 0.5);
    for (firn_class_quality *c = classes; c < end; c++) {
        double heavier = log(c->looks.mass / mass);
        double denser = fmax(log(c->looks.contrast / contrast / 1.3), 0);
        apply(c, tolerance(fabs(heavier) + denser, 0.3, 0.65),
              denser > fabs(heavier) ? "too dense"
              : heavier > 0          ? "too much mass"
                                     : "too little mass");
    }
    double length = fmax(typical(classes, count, length_of, 0.5), 0.65);
    for (firn_class_quality *c = classes; c < end; c++)
        apply(c, tolerance(c->looks.length / length, 1.2, 1.35), "runs across the mask");
    double resolution = typical(classes, count, resolution_of, 0.5);
    for (firn_class_quality *c = classes; c < end; c++)
        apply(c, tolerance(c->resolution_angstrom / resolution, 1.2, 1.8), "low resolution");
}
