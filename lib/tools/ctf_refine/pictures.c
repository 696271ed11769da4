#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "io/mrc.h"
#include "tools/ctf_refine/plots.h"

enum { SIDE = 128 };

typedef enum { ODD, EVEN, ALONG_X, ALONG_Y, KIND_COUNT } kind;

/* At a frequency in Fourier pixels of the maps. */
static double value_at(const firn_ctf_input *input, const firn_optics_group *group, kind shown,
                       const double k[2])
{
    double side_angstrom = input->box_px * input->pixel_angstrom;
    if (shown == ODD || shown == EVEN)
        return (shown == ODD ? firn_odd_phase_rad : firn_even_phase_rad)(
            group, k[0] / side_angstrom, k[1] / side_angstrom);
    int axis = shown == ALONG_Y;
    const double *row = group->geometry.magnification[axis];
    return row[0] * k[0] + row[1] * k[1] - k[axis];
}

static void draw(const firn_ctf_input *input, const firn_optics_group *group, kind shown,
                 float *values)
{
    for (int i = 0; i < SIDE * SIDE; i++) {
        int x = i % SIDE - SIDE / 2, y = i / SIDE - SIDE / 2;
        const double k[2] = {(double)x * input->box_px / SIDE, (double)y * input->box_px / SIDE};
        values[i] = 2 * hypot(x, y) <= SIDE ? (float)value_at(input, group, shown, k) : 0;
    }
}

static firn_status write_picture(const firn_ctf_request *request, const char *folder, int group,
                                 kind shown, const float *values, firn_error *err)
{
    static const char *const stems[KIND_COUNT] = {"beamtilt_delta-phase_iter-fit",
                                                  "aberr_delta-phase_iter-fit", "mag_disp_x_fit",
                                                  "mag_disp_y_fit"};
    char order[24] = "", *path = NULL;
    if (shown == EVEN || (shown == ODD && request->odd.order >= 3))
        snprintf(order, sizeof order, "_N-%d",
                 shown == ODD ? request->odd.order : request->even.order);
    FIRN_TRY(firn_format(&path, err, "%s/%s_optics-group_%d%s.mrc", folder, stems[shown], group + 1,
                         order));
    firn_status status = firn_mrc_write_stack(path, values, SIDE, 1, 1, err);
    free(path);
    return status;
}

firn_status firn_ctf_write_pictures(const firn_ctf_request *request, const firn_ctf_input *input,
                                    const char *folder, firn_error *err)
{
    const bool wanted[KIND_COUNT] = {request->odd.wanted, request->even.wanted,
                                     request->magnification.wanted, request->magnification.wanted};
    float *values = NULL;
    firn_status status = FIRN_ALLOCATE(values, (int64_t)SIDE * SIDE, err);
    for (int g = 0; g < input->particles->optics_count && g < FIRN_CTF_DRAWN_GROUPS; g++) {
        for (kind shown = 0; shown < KIND_COUNT && status == FIRN_OK; shown++) {
            if (!wanted[shown])
                continue;
            draw(input, &input->particles->optics[g], shown, values);
            status = write_picture(request, folder, g, shown, values, err);
        }
    }
    free(values);
    return status;
}
