/* The files that describe the bodies of a multi-body refinement, and never change. */
#include "job/output/output.h"

#include <stdlib.h>

#include "base/file.h"
#include "methods/bodies/files.h"

/* In Chimera's BILD format, with RELION's places: a sphere at each centre, and an arrow towards
 * what the body turns against. */
static void draw_bodies(const firn_bodies *bodies, firn_writer *writer)
{
    const double arrow_px = 10, label_angstrom = 5;
    double pixel = bodies->grid.pixel_angstrom, middle = floor(bodies->grid.box_px / 2.0) * pixel;
    firn_writer_printf(writer, ".color 0 0 0\n.sphere %g %g %g 3\n", middle, middle, middle);
    for (int b = 0; b < bodies->count; b++) {
        const firn_body *body = &bodies->items[b];
        const double *outward = body->axes.m[2];
        double x = middle + (body->centre_px.x + 1) * pixel,
               y = middle + (body->centre_px.y + 1) * pixel;
        double z = middle + (body->centre_px.z + 1) * pixel,
               share = (double)b / (bodies->count - 1);
        firn_writer_printf(writer, ".color %g %g %g\n", 1 - share, 1 - fabs(2 * share - 1), share);
        firn_writer_printf(writer, ".sphere %g %g %g 3\n.cmov %g %g %g\nbody %d\n", x, y, z,
                           x + label_angstrom, y + label_angstrom, z + label_angstrom, b + 1);
        firn_writer_printf(writer, ".arrow %g %g %g %g %g %g 1\n", x, y, z,
                           x - arrow_px * pixel * outward[0], y - arrow_px * pixel * outward[1],
                           z - arrow_px * pixel * outward[2]);
    }
}

firn_status firn_output_write_bodies(const char *root, const firn_bodies *bodies,
                                     firn_map_origin origin, firn_error *err)
{
    FIRN_TRY(firn_bodies_write_masks(bodies, root, origin, err));
    char *path = NULL;
    firn_writer *writer = NULL;
    FIRN_TRY(firn_format(&path, err, "%s_bodies.bild", root));
    firn_status status = firn_writer_open(path, &writer, err);
    free(path);
    FIRN_TRY(status);
    draw_bodies(bodies, writer);
    return firn_writer_commit(writer, err);
}
