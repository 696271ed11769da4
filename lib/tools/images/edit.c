#include "tools/images/edit.h"

#include <stdlib.h>

#include "io/host_memory.h"
#include "io/mrc.h"

void firn_editor_release(firn_editor *editor)
{
    firn_density_release(&editor->spare);
    firn_fourier_free(editor->from);
    firn_fourier_free(editor->to);
    firn_filter_release(&editor->filter);
    free(editor->wanted_amplitudes);
    *editor = (firn_editor){0};
}

static bool has_constants(const firn_edits *edits)
{
    const double *c = edits->constants;
    return c[FIRN_MULTIPLY] != 1 || c[FIRN_DIVIDE] != 1 || c[FIRN_ADD] != 0 ||
           c[FIRN_SUBTRACT] != 0;
}

static bool has_thresholds(const firn_edits *edits)
{
    return isfinite(edits->highest) || isfinite(edits->lowest);
}

bool firn_edits_any(const firn_edits *edits)
{
    bool any = has_constants(edits) || firn_edits_filter(edits) || has_thresholds(edits) ||
               edits->invert_hand || edits->flip_diagonal || edits->flip_other_diagonal ||
               edits->centre_mass || edits->new_pixel_angstrom > 0 || edits->new_box_px > 0 ||
               edits->symmetry;
    for (int i = 0; i < FIRN_ARITHMETIC_COUNT; i++)
        any = any || edits->operands[i].values;
    for (int axis = 0; axis < 3; axis++)
        any = any || edits->flip[axis] || edits->shift_px[axis] != 0;
    return any;
}

firn_status firn_operand_check(const firn_density *operand, const firn_density *density,
                               firn_error *err)
{
    firn_extent a = density->extent, b = operand->extent;
    if (!operand->values || firn_extent_equal(a, b))
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "its size is %d x %d x %d, but that of the other image is %d x %d x %d; "
                     "--rescale_angpix and --new_box make them equal",
                     a.nx, a.ny, a.nz, b.nx, b.ny, b.nz);
}

/* The least-squares factor from the other image to this one. */
static double fit_scale(const float *values, const float *other, const float *mask, size_t count)
{
    double cross = 0, own = 0;
    for (size_t i = 0; i < count; i++) {
        double weighted = mask ? (double)mask[i] * mask[i] * other[i] : other[i];
        cross += weighted * values[i];
        own += weighted * other[i];
    }
    return own > 0 ? cross / own : 0;
}

static void calculate(const firn_edits *edits, firn_density *density, firn_edit_findings *findings)
{
    size_t count = firn_extent_count(density->extent);
    float *values = density->values;
    const double *c = edits->constants;
    double gain = c[FIRN_MULTIPLY] / c[FIRN_DIVIDE], offset = c[FIRN_ADD] - c[FIRN_SUBTRACT];
    if (has_constants(edits))
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(values[i] * gain + offset);

    const float *other = edits->operands[FIRN_MULTIPLY].values;
    for (size_t i = 0; other && i < count; i++)
        values[i] *= other[i];
    other = edits->operands[FIRN_DIVIDE].values;
    for (size_t i = 0; other && i < count; i++) {
        findings->zero_divisors += other[i] == 0;
        values[i] = other[i] == 0 ? 0 : values[i] / other[i];
    }
    other = edits->operands[FIRN_ADD].values;
    for (size_t i = 0; other && i < count; i++)
        values[i] += other[i];
    other = edits->operands[FIRN_SUBTRACT].values;
    if (other && edits->fit_subtracted)
        findings->subtracted_scale =
            fit_scale(values, other, edits->operands[FIRN_SCALE_MASK].values, count);
    float scale = (float)findings->subtracted_scale;
    for (size_t i = 0; other && i < count; i++)
        values[i] -= scale * other[i];
}

static firn_status mirror(int axis, int pivot, firn_density *density, firn_density *spare,
                          firn_error *err)
{
    FIRN_TRY(firn_density_shape(spare, density->extent, err));
    firn_frame_mirror(density->values, density->extent, axis, pivot, spare->values);
    firn_density_swap(density, spare);
    return FIRN_OK;
}

static firn_status transpose(bool other_diagonal, firn_density *density, firn_density *spare,
                             firn_error *err)
{
    firn_extent extent = density->extent;
    if (extent.nz > 1 || extent.nx != extent.ny)
        return firn_fail(err, FIRN_BAD_INPUT, "--flipXY and --flipmXY need a square image");
    FIRN_TRY(firn_density_shape(spare, extent, err));
    firn_frame_transpose(density->values, extent.nx, other_diagonal, spare->values);
    firn_density_swap(density, spare);
    return FIRN_OK;
}

static firn_status flip(const firn_edits *edits, firn_density *density, firn_density *spare,
                        firn_error *err)
{
    const int lengths[3] = {density->extent.nx, density->extent.ny, density->extent.nz};
    for (int axis = 0; axis < 3; axis++)
        if (edits->flip[axis])
            FIRN_TRY(mirror(axis, lengths[axis] - 1, density, spare, err));
    if (edits->invert_hand)
        FIRN_TRY(mirror(0, lengths[0] / 2 * 2, density, spare, err));
    if (edits->flip_diagonal)
        FIRN_TRY(transpose(false, density, spare, err));
    return edits->flip_other_diagonal ? transpose(true, density, spare, err) : FIRN_OK;
}

static firn_status shift(const firn_edits *edits, firn_density *density, firn_density *spare,
                         firn_edit_findings *findings, firn_error *err)
{
    if (edits->centre_mass)
        findings->centre_of_mass_px = firn_frame_centre_of_mass(density->values, density->extent);
    firn_vector centre = findings->centre_of_mass_px;
    const double shift_px[3] = {edits->shift_px[0] - centre.x, edits->shift_px[1] - centre.y,
                                edits->shift_px[2] - centre.z};
    for (int axis = 0; axis < 3; axis++) {
        if (shift_px[axis] == 0)
            continue;
        FIRN_TRY(firn_density_shape(spare, density->extent, err));
        firn_frame_shift(density->values, density->extent, axis, shift_px[axis], spare->values);
        firn_density_swap(density, spare);
    }
    return FIRN_OK;
}

static firn_status symmetrise(const firn_symmetry *symmetry, firn_density *density,
                              firn_density *spare, firn_error *err)
{
    int box = density->extent.nx;
    if (box < 2 || box != density->extent.ny || box != density->extent.nz)
        return firn_fail(err, FIRN_BAD_INPUT, "--sym needs a map that is a cube");
    FIRN_TRY(firn_density_shape(spare, density->extent, err));
    firn_density_swap(density, spare);
    return firn_map_symmetrise("Symmetrising", spare->values, box, symmetry->operators,
                               symmetry->full_order, (firn_vector){0}, density->values, err);
}

static void threshold(const firn_edits *edits, firn_density *density)
{
    float highest = (float)edits->highest, lowest = (float)edits->lowest, *values = density->values;
    for (size_t i = 0, count = firn_extent_count(density->extent); i < count; i++)
        values[i] = values[i] > highest ? highest : values[i] < lowest ? lowest : values[i];
}

/* A map is held at its old size and at any new one, each with its transform if that is needed. */
static firn_status check_memory(const firn_edits *edits, const firn_density *density,
                                firn_error *err)
{
    if (density->extent.nz == 1)
        return FIRN_OK;
    bool rescales = edits->new_pixel_angstrom > 0;
    double count = (double)firn_extent_count(density->extent);
    double zoom = rescales ? density->pixel_angstrom / edits->new_pixel_angstrom : 0;
    double resized = fmax(count * pow(zoom, 3), pow(edits->new_box_px, 3));
    if (resized > pow(FIRN_LARGEST_BOX, 3)) /* refused with a better message */
        return FIRN_OK;
    double copies = firn_edits_filter(edits) || rescales ? 2 : 1;
    return firn_host_memory_check("editing it", copies * (count + resized) * sizeof(float),
                                  "use a smaller box, or a larger machine", err);
}

firn_status firn_edit(const firn_edits *edits, firn_editor *editor, int64_t number,
                      firn_density *density, firn_edit_findings *findings, firn_error *err)
{
    *findings = (firn_edit_findings){.subtracted_scale = 1};
    bool is_map = density->extent.nz > 1;
    if (!is_map && (edits->flip[2] || edits->shift_px[2] != 0 || edits->filter_axis == 3))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it is an image, but --flipZ, --shift_z and --directional Z need a map");
    for (int i = 0; i < FIRN_OPERAND_COUNT; i++)
        FIRN_TRY(firn_operand_check(&edits->operands[i], density, err));
    FIRN_TRY(check_memory(edits, density, err));
    calculate(edits, density, findings);
    if (firn_edits_filter(edits))
        FIRN_TRY(firn_edit_filter(edits, editor, number, density, err));
    FIRN_TRY(flip(edits, density, &editor->spare, err));
    FIRN_TRY(shift(edits, density, &editor->spare, findings, err));
    if (edits->new_pixel_angstrom > 0)
        FIRN_TRY(firn_edit_rescale(edits->new_pixel_angstrom, editor, density, err));
    int box = edits->new_box_px;
    if (is_map && box > FIRN_LARGEST_BOX)
        return firn_fail(err, FIRN_BAD_INPUT, "--new_box is %d, and the largest box of a map is %d",
                         box, FIRN_LARGEST_BOX);
    if (box > 0)
        FIRN_TRY(firn_density_window(density, (firn_extent){box, box, is_map ? box : 1}, 0,
                                     &editor->spare, err));
    if (edits->symmetry)
        FIRN_TRY(symmetrise(edits->symmetry, density, &editor->spare, err));
    if (has_thresholds(edits))
        threshold(edits, density);
    return FIRN_OK;
}
